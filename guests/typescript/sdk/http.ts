/** HTTPMode, to build on: the operator posts the job to Ray, and no Pod is needed for it. */

import { byRay, mayStart } from "./follow.js";
import { Plan, failed } from "./plan.js";
import type { Request } from "./request.js";
import type { Snapshot } from "./snapshot.js";

export { validate } from "./settings.js";

/** Submits `request`, or else the job's own, once the job may start, and ends when Ray's job does. */
export function plan(snapshot: Snapshot, request: Request = snapshot.request()): Plan {
  const status = byRay(snapshot);
  if (status) return new Plan(status);
  if (snapshot.ray.submit === "rejected") {
    return new Plan(failed("SubmissionFailed", `Ray rejected the job: ${snapshot.ray.rejection}`));
  }
  if (!mayStart(snapshot)) return new Plan({ phase: "Initializing" });
  return new Plan({ phase: "Running" }, { submit: request });
}
