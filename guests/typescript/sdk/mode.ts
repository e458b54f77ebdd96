/** A submission mode, and what the host asks of it. */

import { type Setting, parseConfig } from "./config.js";
import type { Document } from "./document.js";
import { Plan } from "./plan.js";
import type { Kind, Snapshot } from "./snapshot.js";
import { type Found, type Violation, collect } from "./violation.js";

/** If either function throws, nothing is applied: the host shows the error, and calls again later. */
export interface ModeOptions {
  name: string;
  version: string;
  /** Every kind that its plans may hold. */
  kinds?: Kind[];
  /** Who names the job in Ray: by default the host. Only with `user` may it be `Waiting`. */
  jobId?: "host" | "user" | "none";
  /** What submits the job: nothing, if the host or the user does. By default, it may be either kind. */
  submitters?: ("Job" | "Sidecar")[];
  /** Capabilities, such as `headRunsOnce`. A host that lacks one does not load the mode, and says why. */
  requires?: string[];
  /** What the config must fit. Other keys are allowed, since the built-in settings lie beside a mode's own. */
  config?: Setting<unknown>;
  /** The mode's own rules for a RayJob. A job that breaks one gets no cluster. */
  validate?(job: Document, config: Document): Found;
  /** What should exist now, and where the attempt stands. */
  reconcile(snapshot: Snapshot): Plan;
}

/** A submission mode. */
export class Mode {
  constructor(readonly options: ModeOptions) {}

  /** Returns the violations that the host gets: the mode's own, and that of a config which does not fit. */
  validate(job: Document, config: Document): Violation[] {
    const ofConfig = configViolations(this.options.config, config);
    let own: Violation[];
    try {
      own = collect(() => this.options.validate?.(job, config) ?? []);
    } catch (thrown) {
      // The mode may count on a config that fits, and the violation says more than the error would.
      if (ofConfig.length > 0) return ofConfig;
      throw thrown;
    }
    const reported = own.map(String);
    return [...own, ...ofConfig.filter((violation) => !reported.includes(String(violation)))];
  }

  /** Returns the plan that the host gets. */
  reconcile(snapshot: Snapshot): Plan {
    const plan = this.options.reconcile(snapshot);
    if (!(plan instanceof Plan)) {
      throw new TypeError(`reconcile must return a Plan, not ${JSON.stringify(plan)}`);
    }
    if (plan.wakeAt !== undefined && !isTime(plan.wakeAt)) {
      throw new TypeError(`a plan's wakeAt must be a time, such as snapshot.now + 1000, not ${String(plan.wakeAt)}`);
    }
    // The host allows no move out of a final phase, and a mode should not have to remember that.
    const { phase } = snapshot.attempt;
    if (phase === "Complete" || phase === "Failed") {
      const { status, ...fields } = plan;
      return new Plan({ ...status, phase }, fields);
    }
    return plan;
  }
}

function configViolations(shape: Setting<unknown> | undefined, config: Document): Violation[] {
  if (!shape) return [];
  return collect(() => {
    parseConfig(shape, config);
    return [];
  });
}

function isTime(value: unknown): boolean {
  return typeof value === "number" && !Number.isNaN(new Date(value).getTime());
}
