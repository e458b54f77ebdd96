/** The staged example, unless the job's annotation `probe` asks for something else. */

import example from "./example.js";
import { Mode, Plan, type Snapshot, failed } from "./sdk/index.js";

/** Echoes each part of the snapshot, in a plan that sets each of its own fields. */
function everyField(snapshot: Snapshot): Plan {
  const { attempt, cluster, access, ray } = snapshot;
  const times = [snapshot.now, attempt.startedAt, attempt.ending?.since, ray.seenAt, ray.record?.endedAt];
  const request = snapshot.request();
  request.body.seen = {
    times: times.map((time) => Number(time) / 1000),
    attempt: [attempt.number, attempt.jobId, attempt.clusterName, attempt.phase, attempt.ending?.cause],
    cluster: [cluster.ready, cluster.desiredWorkers, cluster.minWorkers, cluster.headPod, cluster.live],
    access: [access.address, access.port, access.env, access.envFrom, access.volumes, access.volumeMounts],
    objects: snapshot.objects.map((object) => [object.name, object.state, object.refusal, object.completion().message]),
    ray: [ray.job, ray.session, ray.submit, ray.rejection, ray.record?.status, ray.record?.exitCode],
    host: [snapshot.hostHas("headRunsOnce"), snapshot.hostHas("other"), snapshot.config],
  };
  request.entrypoint += " --again";
  request.setMetadata("child", snapshot.childName("stage"));
  const plan = new Plan(
    { ...failed("AppFailed", "é"), retry: "sameCluster", jobStatus: "STOPPED" },
    {
      submit: request,
      laterPods: [{ spec: { containers: [] } }],
      events: [{ reason: "Noted", message: "all is well" }],
      state: `${snapshot.state}!`,
      wakeAt: snapshot.now + 1500,
      holdTeardown: true,
      extensions: { headRunsOnce: true },
    },
  );
  plan.apply({ apiVersion: "batch/v1", kind: "Job", metadata: { name: "kept" } }, { lasting: true });
  plan.save("shared", sharedParts(snapshot)).output("url", "u").remember("step", 2).remember("old", null);
  for (const name of ["a", "b"]) {
    plan.editCluster(snapshot).pushDefault("/spec/headGroupSpec/template/spec/volumes", { name });
  }
  return plan.delete("batch/v1", "Job", "old").annotateCluster("a/b", "c").warn("Odd", "look");
}

/** Echoes what a snapshot shares with a supervisor's view. */
function sharedParts(snapshot: Snapshot): unknown[] {
  const result = snapshot.call({ key: "started", endpoint: "hook", path: "/jobs" });
  return [
    snapshot.attempts.map((attempt) => attempt.cause),
    snapshot.pods.map((pod) => pod.name),
    snapshot.lookUp({ apiVersion: "v1", kind: "ConfigMap", name: "settings" }),
    [result?.status, Object.keys(snapshot.calls)],
    [snapshot.lastingState, snapshot.outputs, snapshot.remembered],
  ];
}

function reconcile(snapshot: Snapshot): Plan {
  const probe = snapshot.annotation("probe");
  if (probe === "every-field" && snapshot.attempt.ending && snapshot.ray.record?.endedAt) return everyField(snapshot);
  if (probe === "wrong-type") return new Plan({ phase: snapshot.attempt.phase }, { state: 5 as any });
  if (probe === "raise") {
    console.log("about to", "fail");
    throw new RangeError("no cheese");
  }
  return example.reconcile(snapshot);
}

export default new Mode({
  ...example.options,
  requires: ["headRunsOnce"],
  looksUp: [{ apiVersion: "v1", kind: "ConfigMap" }],
  calls: ["hook"],
  reads: ["pods"],
  reconcile,
});
