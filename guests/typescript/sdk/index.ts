/**
 * Write a Rayprism submission mode or policy in TypeScript. The default export of `app.ts` is a `Mode` or a `Policy`.
 *
 * Only this file and `testing.ts` are public. Later releases may add fields, and members to unions of strings.
 * Times are milliseconds since the Unix epoch.
 */

export { Actions } from "./actions.js";
export type { Activity, RayResources } from "./activity.js";
export { type Setting, type ValueOf, parseConfig } from "./config.js";
export { type Document, at, escape } from "./document.js";
export * as follow from "./follow.js";
export type { FailedAttempt, Pod, PodEnd, RetriedAttempt, RetryKind } from "./history.js";
export * as http from "./http.js";
export { JsonPatch } from "./json-patch.js";
export { log } from "./log.js";
export { Mode, type ModeOptions } from "./mode.js";
export { Patch } from "./patch.js";
export {
  type Event,
  type ObjectOptions,
  Plan,
  type PlannedObject,
  type Reason,
  type Retry,
  type Status,
  failed,
} from "./plan.js";
export * as pods from "./pods.js";
export { type Part, Policy, type PolicyOptions, type Supervised } from "./policy.js";
export { Quantity } from "./quantity.js";
export { Request } from "./request.js";
export { type Call, CallResult, type Lookup } from "./requests.js";
export * as setting from "./setting.js";
export * as settings from "./settings.js";
export {
  type Access,
  type Attempt,
  Cluster,
  type Completion,
  type JobRecord,
  type JobStatus,
  type Kind,
  ObservedObject,
  type Phase,
  Ray,
  Snapshot,
} from "./snapshot.js";
export { type Container, type PodSet, Subject, type Totals } from "./subject.js";
export { type AttemptView, type EarlierChoice, type Failure, type Result, type RetryChoice, View } from "./view.js";
export { Violation } from "./violation.js";
