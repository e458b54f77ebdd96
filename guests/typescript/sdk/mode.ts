/** A submission mode, and what the host asks of it. */

import { type Setting, parseConfig } from "./config.js";
import { type Document, isTime } from "./document.js";
import { Plan } from "./plan.js";
import { addRequest } from "./requests.js";
import { type Kind, type Snapshot, noteRequests } from "./snapshot.js";
import { type Found, type Violation, collect } from "./violation.js";

// How long the host keeps the cluster for a user's client, unless the mode says otherwise.
const USERS_CLIENT_SECONDS = 10;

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
  /** The kinds for `snapshot.lookUp`. The SubmissionMode must list them in `readableKinds`. */
  looksUp?: Kind[];
  /** The endpoints for `snapshot.call`. The SubmissionMode must list them in `endpoints`. */
  calls?: string[];
  /** With `pods`, it gets `snapshot.pods`. */
  reads?: "pods"[];
  /** Asks to be called at the end of every attempt, and to be able to hold its teardown for this long. */
  gracePeriodSeconds?: number;
  /** Lets an attempt go on after Ray's job has ended, until a plan gives its result. */
  ownsResult?: boolean;
  /** The containers that the mode adds to the head to submit the job. By default, any may be one. */
  sidecars?: string[];
  /** The keys of the config on which the host is to act, such as `failFastSeconds`. By default, all. */
  hostSettings?: string[];
  /** Has the cluster outlast the job by at least this long, whatever the job asks. */
  minTtlSeconds?: number;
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
    const requests: Record<string, Document[]> = {};
    const plan = noteRequests(snapshot, requests, () => this.options.reconcile(snapshot));
    if (!(plan instanceof Plan)) {
      throw new TypeError(`reconcile must return a Plan, not ${JSON.stringify(plan)}`);
    }
    if (plan.wakeAt !== undefined && !isTime(plan.wakeAt)) {
      throw new TypeError(`a plan's wakeAt must be a time, such as snapshot.now + 1000, not ${String(plan.wakeAt)}`);
    }
    const { status, ...fields } = plan;
    const extensions = withRequests(plan.extensions, requests);
    const remembered = { ...snapshot.remembered, ...plan.remembered };
    // The host allows no move out of a final phase, and a mode should not have to remember that.
    const { phase } = snapshot.attempt;
    const isFinal = phase === "Complete" || phase === "Failed";
    return new Plan(isFinal ? { ...status, phase } : status, { ...fields, extensions, remembered });
  }
}

/** Returns what the mode tells the host of itself. */
export function describeMode({ options }: Mode): Document {
  const { name, version, kinds = [], jobId = "host", submitters, looksUp, calls, reads } = options;
  const { gracePeriodSeconds, ownsResult, sidecars, hostSettings, minTtlSeconds } = options;
  const requires = new Set(options.requires);
  if (needsSupervise(options)) {
    requires.add("supervise");
  }
  const needs = { requires: [...requires], looksUp, calls, reads };
  const traits = { submitters, gracePeriodSeconds, ownsResult, sidecars, hostSettings, minTtlSeconds };
  return { name, version, kinds, jobId, extensions: { ...needs, ...traits } };
}

/** Whether the mode counts on a declaration that an older host would ignore. */
function needsSupervise(options: ModeOptions): boolean {
  const { looksUp = [], calls = [], reads = [], gracePeriodSeconds, ownsResult, minTtlSeconds = 0 } = options;
  const hasNeeds = looksUp.length + calls.length + reads.length > 0;
  const givenByAnyHost = options.jobId === "user" ? USERS_CLIENT_SECONDS : 0;
  return hasNeeds || gracePeriodSeconds !== undefined || Boolean(ownsResult) || minTtlSeconds > givenByAnyHost;
}

function withRequests(extensions: Document, requests: Record<string, Document[]>): Document {
  const all = { ...extensions };
  for (const [key, ofKey] of Object.entries(requests)) {
    for (const request of ofKey) {
      addRequest(all, key, request);
    }
  }
  return all;
}

function configViolations(shape: Setting<unknown> | undefined, config: Document): Violation[] {
  if (!shape) return [];
  return collect(() => {
    parseConfig(shape, config);
    return [];
  });
}
