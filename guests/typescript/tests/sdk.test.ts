/** Tests of what no case file reaches. They run in a fresh project, beside the SDK. */

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";

import { show } from "./sdk/document.js";
import { guarded } from "./sdk/fault.js";
import { Cluster, Mode, type ModeOptions, Patch, Plan, Policy, Quantity, Request, Snapshot } from "./sdk/index.js";
import { Subject, Violation, at, http, parseConfig, setting } from "./sdk/index.js";
import { Actions, JsonPatch, type PolicyOptions, View } from "./sdk/index.js";
import { describeMode } from "./sdk/mode.js";
import { describePolicy } from "./sdk/policy.js";
import { joinState } from "./sdk/state.js";
import { assertPasses } from "./sdk/testing.js";

function subjectOf(cluster: object, resources = {}): Subject {
  return new Subject({ cluster, pods: [], totals: { resources } });
}

function modeOf(options: Partial<ModeOptions>): Mode {
  return new Mode({ name: "M", version: "0", reconcile: http.plan, ...options });
}

const Config = setting.object({
  maxGpus: setting.integer,
  dryRun: setting.optional(setting.boolean, false),
  memory: setting.optional(setting.quantity),
  action: setting.optional(setting.oneOf("Warn", "Deny"), "Deny"),
  queues: setting.optional(setting.list(setting.object({ env: setting.map(setting.string) })), []),
});

test("each setting is read", () => {
  const given = { maxGpus: 2, memory: "1Ki", queues: [{ env: { A: "b" } }], other: 1 };
  const expected = { maxGpus: 2, dryRun: false, memory: new Quantity("1Ki"), action: "Deny", queues: given.queues };
  assert.deepEqual(parseConfig(Config, given), expected);
});

test("the field at fault is named", () => {
  const messages = {
    "config.maxGpus: is required": { maxGpus: null },
    "config.maxGpus: must be a whole number, not 1.5": { maxGpus: 1.5 },
    "config.maxGpus: must lie between -2^53 and 2^53": { maxGpus: 2 ** 53 },
    'config.memory: must be a quantity such as 2, 500m or 4Gi, not "4GB"': { memory: "4GB" },
    'config.action: must be Warn or Deny, not "Allow"': { action: "Allow" },
    "config.queues[0].env.A: must be a string, not 1": { queues: [{ env: { A: 1 } }] },
    "config.constructor: unknown field": JSON.parse('{"constructor": 1}'),
  };
  for (const [message, given] of Object.entries(messages)) {
    const parse = () => parseConfig(Config, { maxGpus: 1, ...given }, { strict: true });
    assert.throws(parse, (thrown) => String(thrown) === message, message);
  }
});

test("spellings of one amount have one value", () => {
  const values = ["300m", "1.5Ki", "2e3", "2k", "1E"].map((text) => new Quantity(text).value);
  assert.deepEqual(values, [0.3, 1536, 2000, 2000, 1e18]);
  for (const text of ["", "-1", "Infinity", "1e999", "m", "0x10"]) {
    assert.throws(() => new Quantity(text), RangeError);
  }
});

test("each change sees those before it", () => {
  const cluster = { spec: { list: [1, 2], old: false } };
  const patch = new Patch(subjectOf(cluster));
  patch.setDefault("/cluster/metadata/labels/a~1b", "first");
  patch.setDefault("/cluster/metadata/labels/a~1b", "second");
  patch.setDefault("/cluster/spec/old", true);
  patch.set("/cluster/spec/list/1", 3);
  patch.remove("/cluster/spec/list/0");
  patch.remove("/cluster/spec/absent");
  for (const name of "xyx") {
    patch.pushDefault("/cluster/spec/named", { name });
  }
  assert.throws(() => patch.set("/cluster/spec/list/5", 1), /no such place/);
  assert.deepEqual(patch.operations, [
    { op: "add", path: "/cluster/metadata", value: { labels: { "a/b": "first" } } },
    { op: "replace", path: "/cluster/spec/list/1", value: 3 },
    { op: "remove", path: "/cluster/spec/list/0" },
    { op: "add", path: "/cluster/spec/named", value: [{ name: "x" }] },
    { op: "add", path: "/cluster/spec/named/-", value: { name: "y" } },
  ]);
  assert.deepEqual(cluster, { spec: { list: [1, 2], old: false } });
});

test("a quantity compares by its value, and is written as its text", () => {
  const more = new Quantity("10Gi");
  const less = new Quantity("9Gi");
  assert.ok(more > less);
  assert.deepEqual([`${more}`, "" + more, JSON.stringify([more])], ["10Gi", "10Gi", '["10Gi"]']);
  const { totals } = subjectOf({}, { cpu: "500m" });
  assert.deepEqual([totals.of("cpu"), totals.of("memory")], [0.5, 0]);
});

test("a patch takes any key, and only what JSON can hold", () => {
  const patch = new Patch(subjectOf({ list: [{ key: null, of: { a: 1, b: 2 } }] }));
  patch.pushDefault("/cluster/list", { of: { b: 2, a: 1 } }, ["key", "of"]);
  assert.throws(() => patch.set("/cluster/a", undefined), /to undefined/);
  assert.throws(() => patch.set("/cluster/a", { replicas: NaN }), /replicas: NaN/);
  assert.deepEqual(patch.operations, []);
  patch.set("/cluster/__proto__", "kept");
  assert.equal(patch.get("/cluster/__proto__"), "kept");
  assert.equal(at([1], "/length"), undefined);
});

test("a view gives copies", () => {
  const subject = subjectOf({ list: [] });
  subject.at("/cluster/list").push(1);
  assert.deepEqual(subject.cluster, { list: [] });
  const cluster = new Cluster({ desired: { spec: { headGroupSpec: { template: { spec: {} } } } } });
  cluster.headSpec!.changed = true;
  assert.deepEqual(cluster.headSpec, {});
});

test("a request's variable has any name, and text for its value", () => {
  const request = new Request({});
  request.setEnv("__proto__", "$(A)");
  assert.equal(JSON.stringify(request.body), '{"runtime_env":{"env_vars":{"__proto__":"$(A)"}}}');
  assert.throws(() => request.setEnv("N", at({}, "/absent")), /the value of N must be a string, not undefined/);
});

test("a violation that is returned counts", () => {
  const first = new Violation("a", "first");
  const second = new Violation("b", "second");
  function* validate() {
    yield first;
    return second;
  }
  assert.deepEqual(modeOf({ validate }).validate({}, {}), [first, second]);
  assert.deepEqual(modeOf({ validate: () => first }).validate({}, {}), [first]);
});

test("a wrong config is named though validate trips over it", () => {
  const config = setting.object({ team: setting.string });
  const mode = modeOf({ config, validate: (job, { team }) => [new Violation(team.trim(), job.spec.entrypoint)] });
  assert.deepEqual(mode.validate({}, {}), [new Violation("config.team", "is required")]);
  assert.throws(() => mode.validate({}, { team: "a" }), /entrypoint/);
});

test("a mutate whose changes would be lost is a fault", () => {
  for (const mutate of [async () => {}, function* () {}]) {
    const policy = new Policy({ name: "P", version: "0", config: setting.document, mutate });
    assert.throws(() => policy.mutate(subjectOf({}), {}), /neither async nor a generator/);
  }
});

test("a plan is as the bindings need it", () => {
  const status = { phase: "Running" } as const;
  assert.deepEqual(new Plan(status, { state: undefined, holdTeardown: undefined }), new Plan(status));
  const snapshot = new Snapshot({ attempt: {}, cluster: {}, ray: {} });
  const mode = modeOf({ reconcile: () => new Plan(status, { wakeAt: Number("soon") }) });
  assert.throws(() => mode.reconcile(snapshot), /wakeAt must be a time, .* not NaN/);
});

test("whatever is thrown or logged can be read", () => {
  const describe = (thrown: unknown) => {
    try {
      return guarded((): string => {
        throw thrown;
      });
    } catch (text) {
      return String(text);
    }
  };
  assert.equal(describe({ code: 7 }), '{"code":7}');
  assert.doesNotMatch(describe(new Error("ask\nadmin@example.com")), /at admin/);
  const deep = Object.assign(new Error("deep"), { stack: "recurse@app.js:1:1\n".repeat(128) });
  assert.equal(describe(deep).split("\n").length, 11);
  assert.equal(show({ big: 1n }), "[object Object]");
});

test("a line separator and half a character reach the host", async () => {
  const snapshot = { state: "a\u2028b😀", attempt: { phase: "Initializing" } };
  const plan = { cluster: { create: [] }, status: { phase: "Initializing", message: "a\u2028b\ufffd" } };
  writeFileSync("text.yaml", JSON.stringify({ snapshot, expect: { plan } }).replaceAll("\u2028", "\\u2028"));
  const reconcile = (given: Snapshot) => new Plan({ ...http.plan(given).status, message: given.state.slice(0, 4) });
  await assertPasses(modeOf({ reconcile }), "text.yaml");
});

function policyOf(options: Partial<PolicyOptions<unknown>>): Policy<unknown> {
  return new Policy({ name: "P", version: "0", config: setting.object({}), ...options });
}

function snapshotOf(parts: object): Snapshot {
  return new Snapshot({ now: 0, job: {}, request: {}, attempt: {}, cluster: {}, ray: {}, ...parts });
}

test("a child job is followed without conditions", () => {
  const job = { spec: { runtimeEnvYAML: "pip: []", suspend: true } };
  const parent = snapshotOf({ job, attempt: { clusterName: "c" } });
  const child = parent.childJob("child", "python eval.py");
  assert.deepEqual(Object.keys(child.spec), ["runtimeEnvYAML", "submissionMode", "clusterSelector", "entrypoint"]);
  for (const [status, expected] of [
    [{}, "unfinished"],
    [{ jobDeploymentStatus: "Complete", jobStatus: "SUCCEEDED" }, "succeeded"],
    [{ jobDeploymentStatus: "Complete", jobStatus: "STOPPED" }, "failed"],
    [{ jobDeploymentStatus: "ValidationFailed" }, "failed"],
  ]) {
    const kind = { apiVersion: "ray.io/v1", kind: "RayJob" };
    const state = { live: { object: { ...child, status } } };
    const snapshot = snapshotOf({ objects: [{ kind, name: "child", state }] });
    assert.equal(snapshot.object("RayJob", "child")?.completion().state, expected);
  }
});

test("a guest requires what an older host would ignore", () => {
  const ofPolicy = (options: Partial<PolicyOptions<unknown>>) => describePolicy(policyOf(options)).extensions.requires;
  assert.deepEqual(ofPolicy({ validate: () => [] }), []);
  assert.deepEqual(ofPolicy({ supervise() {} }), ["supervise"]);
  assert.deepEqual(ofPolicy({ validate: () => [], validationLookups: () => [] }), ["validationLookups"]);

  const ofMode = (options: Partial<ModeOptions>) => describeMode(modeOf(options)).extensions.requires;
  assert.deepEqual(ofMode({ sidecars: [], hostSettings: [], jobId: "user", minTtlSeconds: 10 }), []);
  for (const newer of [{ calls: ["hook"] }, { gracePeriodSeconds: 0 }, { ownsResult: true }, { minTtlSeconds: 1 }]) {
    assert.deepEqual(ofMode(newer), ["supervise"]);
  }
});

test("a supervisor's mistakes are named", () => {
  const view = new View({ now: 0 });
  assert.throws(() => policyOf({ async supervise() {} }).supervise(view, {}), /neither async nor a generator/);
  assert.throws(() => new Actions(view).output("n", 1 as any), /the output n must be a string, not 1/);
  assert.throws(() => new Actions(view).save("n", NaN), /JSON cannot hold/);
  assert.throws(() => new Actions(view).wakeAt(NaN), /takes a time/);
  assert.throws(() => new Actions(view).retry("free").set("/spec/rayVersion", "2"), /does not read `cluster`/);
  assert.throws(() => subjectOf({}).found({ apiVersion: "v1", kind: "ConfigMap", name: "a" }), /was not made/);
});

test("an editor sees each kind of operation", () => {
  const editor = new JsonPatch({ a: [1, 2], c: 1 }, [
    { op: "add", path: "/a/0", value: 0 },
    { op: "replace", path: "/a/1", value: 5 },
    { op: "copy", from: "/a", path: "/b" },
    { op: "move", from: "/a/0", path: "/a/-" },
    { op: "remove", path: "/c" },
    { op: "test", path: "/d", value: 1 },
  ]);
  const found = ["/a", "/b", "/c", "/d"].map((pointer) => editor.get(pointer));
  assert.deepEqual(found, [[5, 2, 0], [0, 5, 2], undefined, undefined]);
});

test("a key leaves the plain state alone, and a state without keys reads as it was saved", () => {
  const later = snapshotOf({ state: joinState(new Plan({ phase: "Running" }, { state: "17" }).remember("step", 2)) });
  assert.deepEqual([later.state, later.remembered], ["17", { step: 2 }]);
  for (const state of ["", "text", '{"own": 1}', '{"": "own"}', "rayprism-keys:[]", 'rayprism-keys:{"": 5}']) {
    for (const saved of [state, joinState({ state, remembered: {} })]) {
      const snapshot = snapshotOf({ state: saved });
      assert.deepEqual([snapshot.state, snapshot.remembered], [state, {}]);
    }
  }
});

test("a mode's requests reach whichever plan it returns, and no later one", () => {
  const lookup = { apiVersion: "v1", kind: "ConfigMap", name: "settings" };
  const call = { key: "started", endpoint: "hook" };
  const inner = modeOf({
    reconcile(snapshot) {
      snapshot.call(call);
      return http.plan(snapshot);
    },
  });
  const outer = modeOf({
    reconcile(snapshot) {
      const plan = inner.reconcile(snapshot);
      snapshot.lookUp(lookup);
      return plan;
    },
  });
  const snapshot = snapshotOf({});
  assert.deepEqual(outer.reconcile(snapshot).extensions, { calls: [call], lookups: [lookup] });
  assert.deepEqual(inner.reconcile(snapshot).extensions, { calls: [call] });
});
