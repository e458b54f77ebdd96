/**
 * StagedMode: prepares the job's data before any Ray Pod is paid for.
 *
 * The annotation `staged.example/command` is a shell command. It runs first, in a batch Job with the head's image and
 * volumes. What it writes to `/dev/termination-log` reaches the job as `STAGED_DATA`.
 */

import { type Document, Mode, Plan, type Snapshot, Violation, failed, http, pods } from "./sdk/index.js";

const COMMAND = "staged.example/command";

function* validate(job: Document, config: Document) {
  yield* http.validate(job, config);
  if (job.metadata?.annotations?.[COMMAND] === undefined) {
    yield new Violation(`metadata.annotations.${COMMAND}`, "must hold the staging command");
  }
}

function reconcile(snapshot: Snapshot): Plan {
  if (snapshot.ray.hasSeenJob) return http.plan(snapshot);
  const name = snapshot.childName("stage");
  const staging = snapshot.object("Job", name)?.completion();
  if (staging?.state === "succeeded") {
    const request = snapshot.request();
    request.setEnv("STAGED_DATA", staging.message.trimEnd());
    return http.plan(snapshot, request);
  }
  if (staging?.state === "failed") {
    return Plan.hold(failed("SubmissionFailed", `Staging failed: ${staging.message}`));
  }
  const plan = Plan.hold({ phase: "Initializing", message: "Staging the job's data." });
  // A selected cluster, whose image the Job needs, may not exist yet.
  const head = snapshot.cluster.headSpec;
  if (head) {
    plan.createOnce(stagingJob(snapshot, head, name));
  }
  return plan;
}

/** Makes the batch Job that runs the staging command. */
function stagingJob(snapshot: Snapshot, head: Document, name: string): Document {
  // The command travels in a variable, where Kubernetes leaves its dollar signs alone.
  const container = { name: "stage", command: snapshot.access.shell, args: ['eval "$COMMAND"'] };
  pods.setEnv(container, "COMMAND", snapshot.annotation(COMMAND) ?? "");
  pods.inheritContainer(container, head);
  pods.inherit(container, head.containers?.[0], ["volumeMounts"]);

  const pod = { restartPolicy: "Never", containers: [container] };
  pods.inherit(pod, head, ["volumes"]);
  pods.inheritPod(pod, head);
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name },
    spec: { backoffLimit: 0, template: { spec: pod } },
  };
}

export default new Mode({
  name: "StagedMode",
  version: "0.1.0",
  kinds: [{ apiVersion: "batch/v1", kind: "Job" }],
  submitters: [],
  validate,
  reconcile,
});
