/** The world of `rayprism:mode@1.0.0`, which `rayprism mode build` starts from. Its types go no further. */

import { write } from "rayprism:mode/log@1.0.0";

import app from "../../app.js";
import { type Document, toJson } from "../document.js";
import { guarded } from "../fault.js";
import { logTo } from "../log.js";
import { type Mode, describeMode } from "../mode.js";
import type { Event, Plan, PlannedObject, Status } from "../plan.js";
import { Snapshot } from "../snapshot.js";
import { joinState } from "../state.js";
import { consoleToLog, fromViolations, parseFields, text, toConfig } from "./calls.js";

const mode: Mode = app;
logTo(write);
consoleToLog();

export function describe(): Document {
  const descriptor = describeMode(mode);
  return { ...descriptor, extensions: toJson(descriptor.extensions) };
}

export function validate(job: string, config: string): Document[] {
  return guarded(() => fromViolations(mode.validate(JSON.parse(job), toConfig(config))));
}

export function reconcile(snapshot: Document): Document {
  return guarded(() => fromPlan(mode.reconcile(toSnapshot(snapshot))));
}

/** Respells what the bindings give as a case file would, which is what `Snapshot` reads. */
function toSnapshot(given: Document): Snapshot {
  return new Snapshot({
    ...parseFields(given, ["config", "job", "request", "extensions"]),
    now: toTime(given.now),
    attempt: toAttempt(given.attempt),
    cluster: parseFields(given.cluster, ["desired", "live", "headPod"]),
    access: parseFields(given.access, ["env", "envFrom", "volumes", "volumeMounts"]),
    objects: given.objects.map(toObject),
    ray: toRay(given.ray),
  });
}

function toAttempt(attempt: Document): Document {
  const { phase, startedAt, ending } = attempt;
  return {
    ...attempt,
    startedAt: toTime(startedAt),
    phase: phase[0].toUpperCase() + phase.slice(1),
    ending: ending && { ...ending, since: toTime(ending.since) },
  };
}

function toObject(object: Document): Document {
  return { ...object, state: toVariant(object.state, { live: toLiveObject }) };
}

function toLiveObject(live: Document): Document {
  return { object: JSON.parse(live.object), pods: live.pods.map((pod: string) => JSON.parse(pod)) };
}

function toRay(ray: Document): Document {
  return {
    job: toVariant(ray.job, { found: toRecord, unreachable: toTime }),
    session: ray.session,
    seenAt: toTime(ray.seenAt),
    submit: toVariant(ray.submit),
  };
}

function toRecord(record: Document): Document {
  return {
    ...record,
    status: record.status.toUpperCase(),
    startedAt: toTime(record.startedAt),
    endedAt: toTime(record.endedAt),
  };
}

/** Turns `{ tag, val }` into `"tag"` or `{ [tag]: val }`. `converters` has a function for each value that needs one. */
function toVariant({ tag, val }: Document, converters: Record<string, (value: any) => unknown> = {}): unknown {
  if (val === undefined) return camelCase(tag);
  const convert = converters[tag];
  return { [tag]: convert ? convert(val) : val };
}

function toTime(millis?: bigint): number | undefined {
  return millis === undefined ? undefined : Number(millis);
}

function fromPlan(plan: Plan): Document {
  return {
    cluster: plan.holdCluster ? { tag: "hold" } : { tag: "create", val: toJson(plan.clusterPatch) },
    laterPods: plan.laterPods.map((template) => toJson(template)),
    objects: plan.objects.map(fromObject),
    submit: plan.submit && toJson(plan.submit.body),
    status: fromStatus(plan.status),
    events: plan.events.map(fromEvent),
    state: text(joinState(plan), "a plan's state"),
    wakeAt: plan.wakeAt === undefined ? undefined : BigInt(Math.trunc(plan.wakeAt)),
    holdTeardown: plan.holdTeardown,
    extensions: toJson(plan.extensions),
  };
}

function fromObject(planned: PlannedObject): Document {
  return { policy: kebabCase(planned.policy), object: toJson(planned.object) };
}

function fromStatus({ phase, reason, message, jobStatus, retry = "never" }: Status): Document {
  return {
    phase: phase.toLowerCase(),
    reason,
    message: message == null ? undefined : text(message, "a status's message"),
    jobStatus: jobStatus?.toLowerCase(),
    retry: kebabCase(retry),
  };
}

function fromEvent(event: Event): Document {
  return {
    warning: event.warning ?? false,
    reason: text(event.reason, "an event's reason"),
    message: text(event.message, "an event's message"),
  };
}

function camelCase(name: string): string {
  return name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
}

function kebabCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}
