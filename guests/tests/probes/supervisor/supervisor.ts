/** Supervisors for the policy probe. The workload's label `probe` chooses one. */

import type { Actions, Document, FailedAttempt, Lookup, PolicyOptions, RetryChoice, Subject } from "./sdk/index.js";
import { type View, Violation } from "./sdk/index.js";

const CONFIG_MAP = { apiVersion: "v1", kind: "ConfigMap" };
const QUOTA: Lookup = { ...CONFIG_MAP, name: "quota" };

export const options: Partial<PolicyOptions<any>> = {
  supervises: ["RayJob", "RayCluster"],
  reads: ["cluster", "pods"],
  looksUp: [CONFIG_MAP],
  creates: [CONFIG_MAP],
  calls: ["hook"],
  validationLookups: (subject) => (subject.label("probe") === "lookups" ? [QUOTA] : []),
  supervise(view, _config, actions) {
    if (view.label("probe") === "every-field") everyField(view, actions);
    if (view.label("probe") === "story") story(view, actions);
  },
};

export function validate(subject: Subject): Violation[] {
  if (subject.label("probe") !== "lookups") return [];
  return subject.found(QUOTA).map((quota) => new Violation("cluster.spec", `the quota is ${quota.data.gpus}`));
}

/** Takes a job through a hold, a free retry and a call. */
function story(view: View, actions: Actions): void {
  if (!actions.lookUp(QUOTA)?.length) {
    actions.hold("There is no quota.");
  }
  if (view.failure && view.pods.some((pod) => pod.ended?.disrupted)) {
    actions.retry("free").set("/spec/headGroupSpec/template/metadata/labels/retried", "yes");
  }
  const body = { retries: view.attempts.length };
  const result = view.result && actions.call({ key: "ended", endpoint: "hook", body });
  if (result) {
    actions.output("ticket", result.json().ticket);
  }
}

/** Saves each part of the view and each result as state, and asks for each action. */
function everyField(view: View, actions: Actions): void {
  for (const [key, seen] of Object.entries({ ...workloadParts(view), ...activityParts(view), ...results(actions) })) {
    actions.save(key, seen);
  }
  actions.save("old", null);
  actions.output("url", "é");
  actions.output("old", null);
  actions.hold("One.");
  actions.hold("Two.");
  actions.end("Stalled", "No progress.");
  actions.end("Late", "Not the first.");
  const patch = actions.retry("free", "More memory.", { delaySeconds: 1.5, patch: view.failure?.retry.patch });
  patch.pushDefault("/spec/volumes", { name: "second" });
  actions.deleteCluster();
  actions.suspendCluster();
  actions.delete("v1", "ConfigMap", "gone");
  actions.message("Watching.");
  actions.event("Noted", "all is well");
  actions.warn("Odd", "look");
  for (const seconds of [9, 5, 7]) {
    actions.wakeAt(view.now + seconds * 1000);
    actions.activityEvery({ seconds });
  }
  actions.activityEvery(null);
}

function results(actions: Actions): Document {
  const byLabels = { ...CONFIG_MAP, labels: { b: "2", a: "1" }, namespace: "other" };
  const found = [QUOTA, byLabels, { ...CONFIG_MAP, name: "new" }, QUOTA].map((lookup) => actions.lookUp(lookup));
  const calls = [
    actions.call({ key: "answered", endpoint: "hook", path: "/a b", method: "PUT", query: { q: "1" }, body: { n: 1 } }),
    ...["cut", "abandoned", "pending", "constructor"].map((key) => actions.call({ key, endpoint: "hook" })),
  ];
  const objects = [
    actions.createOnce({ ...CONFIG_MAP, metadata: { name: "live" } }, { lasting: true }),
    actions.apply({ ...CONFIG_MAP, metadata: { name: "new" } }),
  ];
  return {
    found,
    results: calls.map((call) => call && [call.answered, call.ok, call.json()]),
    made: objects.map((object) => object?.state),
  };
}

function workloadParts(view: View): Document {
  const { attempt, failure, result } = view;
  const pods = view.pods.map(({ name, role, group, node, phase, ready, restarts, deleted, ended }) => {
    const end = ended && [ended.reason, ended.message, ended.exitCode, ended.at];
    return [name, role, group, node, phase, ready, restarts, deleted, end, ended?.disrupted];
  });
  const objects = view.objects.map(({ kind, name, state, live, refusal }) => {
    return [kind.apiVersion, kind.kind, name, state, live, refusal];
  });
  const calls = Object.entries(view.calls).map(([key, call]) => {
    return [key, [call.state, call.status, call.body, call.truncated]];
  });
  const earlier = view.earlier.map(({ policy, hold, end, retry, cluster }) => {
    return [policy, hold, end && [end.cause, end.message], choice(retry), cluster];
  });
  return {
    workload: [view.now, view.resource.metadata.name, view.phase, view.deleting, view.status, view.cluster],
    attempt: attempt && [attempt.number, attempt.startedAt, attempt.clusterName, attempt.jobId],
    attempts: view.attempts.map((each) => [...failed(each), each.retry]),
    failure: failure && [...failed(failure), choice(failure.retry), failure.retriesLeft, failure.final],
    result: result && [result.reason, result.cause, result.message, result.jobStatus, result.endedAt],
    pods,
    objects,
    calls: Object.fromEntries(calls),
    saved: [view.state, view.outputs],
    earlier,
  };
}

function activityParts({ activity }: View): Document {
  if (!activity) return {};
  const { askedAt, error, log, tasks, cpu, demands, drivers, applications } = activity;
  return {
    activity: [askedAt, error, cpu?.usedCores, applications],
    log: [log?.bytes, log?.grewAt],
    tasks: [tasks?.byState, tasks?.changedAt],
    demands: [demands?.unmet.map((demand) => [demand.resources, demand.count]), demands?.nodes],
    drivers: [drivers?.running, drivers?.lastEndedAt],
  };
}

function failed({ number, reason, cause, message, exitCode, endedAt }: FailedAttempt): unknown[] {
  return [number, reason, cause, message, exitCode, endedAt];
}

function choice(retry?: RetryChoice): unknown[] | undefined {
  return retry && [retry.kind, retry.delaySeconds, retry.patch.length, retry.message];
}
