/** The world of `rayprism:mode@1.0.0`, which `rayprism mode build` starts from. Its types go no further. */

import { write } from "rayprism:mode/log@1.0.0";

import app from "../../app.js";
import { type Document, toJson } from "../document.js";
import { guarded } from "../fault.js";
import { logTo } from "../log.js";
import type { Mode } from "../mode.js";
import type { Plan } from "../plan.js";
import { Snapshot } from "../snapshot.js";
import { consoleToLog, parsed, text, violations } from "./calls.js";

const mode: Mode = app;
logTo(write);
consoleToLog();

export function describe(): Document {
  const { name, version, kinds = [], jobId = "host", submitters, requires } = mode.options;
  return { name, version, kinds, jobId, extensions: JSON.stringify({ submitters, requires }) };
}

export function validate(job: string, config: string): Document[] {
  return guarded(() => violations(mode.validate(JSON.parse(job), JSON.parse(config) ?? {})));
}

export function reconcile(snapshot: Document): Document {
  return guarded(() => fromPlan(mode.reconcile(toSnapshot(snapshot))));
}

const camelCase = (name: string) => name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
const kebabCase = (name: string) => name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
const time = (millis?: bigint) => (millis === undefined ? undefined : Number(millis));

function variant({ tag, val }: Document, readers: Record<string, (value: any) => unknown> = {}): unknown {
  return val === undefined ? camelCase(tag) : { [tag]: readers[tag]?.(val) ?? val };
}

function toSnapshot(given: Document): Snapshot {
  const { attempt, ray } = given;
  const live = (it: Document) => ({ ...parsed(it, ["object"]), pods: it.pods.map((pod: string) => JSON.parse(pod)) });
  const found = (it: Document) => ({
    ...it,
    status: it.status.toUpperCase(),
    startedAt: time(it.startedAt),
    endedAt: time(it.endedAt),
  });
  return new Snapshot({
    ...parsed(given, ["config", "job", "request", "extensions"]),
    now: time(given.now),
    attempt: {
      ...attempt,
      startedAt: time(attempt.startedAt),
      phase: attempt.phase[0].toUpperCase() + attempt.phase.slice(1),
      ending: attempt.ending && { ...attempt.ending, since: time(attempt.ending.since) },
    },
    cluster: parsed(given.cluster, ["desired", "live", "headPod"]),
    access: parsed(given.access, ["env", "envFrom", "volumes", "volumeMounts"]),
    objects: given.objects.map((it: Document) => ({ ...it, state: variant(it.state, { live }) })),
    ray: {
      job: variant(ray.job, { found, unreachable: time }),
      session: ray.session,
      seenAt: time(ray.seenAt),
      submit: variant(ray.submit),
    },
  });
}

function fromPlan(plan: Plan): Document {
  const { phase, reason, message, jobStatus, retry = "never" } = plan.status;
  return {
    cluster: plan.holdCluster ? { tag: "hold" } : { tag: "create", val: toJson(plan.clusterPatch) },
    laterPods: plan.laterPods.map((template) => toJson(template)),
    objects: plan.objects.map((it) => ({ policy: kebabCase(it.policy), object: toJson(it.object) })),
    submit: plan.submit && toJson(plan.submit.body),
    status: {
      phase: phase.toLowerCase(),
      reason,
      message: message == null ? undefined : text(message, "a status's message"),
      jobStatus: jobStatus?.toLowerCase(),
      retry: kebabCase(retry),
    },
    events: plan.events.map((it) => ({
      warning: it.warning ?? false,
      reason: text(it.reason, "an event's reason"),
      message: text(it.message, "an event's message"),
    })),
    state: text(plan.state, "a plan's state"),
    wakeAt: plan.wakeAt === undefined ? undefined : BigInt(Math.trunc(plan.wakeAt)),
    holdTeardown: plan.holdTeardown,
    extensions: toJson(plan.extensions),
  };
}
