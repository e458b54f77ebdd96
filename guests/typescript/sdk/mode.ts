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

  /** The violations that the host gets. */
  validate(job: Document, config: Document): Violation[] {
    const ofConfig = collect(() => {
      if (this.options.config) parseConfig(this.options.config, config);
      return [];
    });
    try {
      const own = collect(() => this.options.validate?.(job, config) ?? []);
      return [...own, ...ofConfig.filter((wrong) => !own.some((it) => String(it) === String(wrong)))];
    } catch (thrown) {
      // It may count on a config that fits, and the violation says more than the error would.
      if (ofConfig.length) return ofConfig;
      throw thrown;
    }
  }

  /** The plan that the host gets. */
  reconcile(snapshot: Snapshot): Plan {
    const [plan, { phase }] = [this.options.reconcile(snapshot), snapshot.attempt];
    if (!(plan instanceof Plan)) throw new TypeError(`reconcile must return a Plan, not ${JSON.stringify(plan)}`);
    if (plan.wakeAt !== undefined && (typeof plan.wakeAt !== "number" || Number.isNaN(+new Date(plan.wakeAt)))) {
      throw new TypeError(`a plan's wakeAt must be a time, such as snapshot.now + 1000, not ${String(plan.wakeAt)}`);
    }
    // The host refuses a move out of these two, and a mode should not have to remember that.
    const { status, ...fields } = plan;
    return phase === "Complete" || phase === "Failed" ? new Plan({ ...status, phase }, fields) : plan;
  }
}
