/** A policy, and what the host asks of it. */

import { Actions } from "./actions.js";
import { type Setting, parseConfig } from "./config.js";
import type { Document } from "./document.js";
import { Patch } from "./patch.js";
import type { Lookup } from "./requests.js";
import type { Kind } from "./snapshot.js";
import type { Subject } from "./subject.js";
import type { View } from "./view.js";
import { type Found, type Violation, collect } from "./violation.js";

/** A kind of workload that can be supervised. */
export type Supervised = "RayJob" | "RayCluster" | "RayService";
/** A part of a `View`, or of its `Activity`, that a supervisor gets only if it asks. */
export type Part = "status" | "cluster" | "pods" | "log" | "tasks" | "cpu" | "demands" | "drivers" | "applications";

/** If a function throws, that is a fault of the policy, and its `failurePolicy` applies. */
export interface PolicyOptions<Config> {
  name: string;
  version: string;
  /** A config that does not fit, or has a key that this lacks, shows in the RayPolicy's status and does not serve. */
  config: Setting<Config>;
  /** Rules for the config, beyond its shape. Their fields begin with `config`. */
  checkConfig?(config: Config): Found;
  /** Changes what is created for a workload. Run on its own result, it must change nothing more. */
  mutate?(subject: Subject, config: Config, patch: Patch): void;
  /** Says what is wrong with a workload, once every policy has mutated it. */
  validate?(subject: Subject, config: Config): Found;
  /** Says which other objects `validate` needs. It reads them with `subject.found`. */
  validationLookups?(subject: Subject, config: Config): Iterable<Lookup>;
  /** Says what should become of a workload, whenever its view changes. */
  supervise?(view: View, config: Config, actions: Actions): void;
  /** The kinds for which `supervise` is called. By default, `RayJob`. */
  supervises?: Supervised[];
  /** The optional parts of the view. */
  reads?: Part[];
  /** The kinds that it looks up. The RayPolicy must list them in `readableKinds`. */
  looksUp?: Kind[];
  /** The kinds that it creates. The RayPolicy must list them in `allowedKinds`. */
  creates?: Kind[];
  /** The endpoints that it calls. The RayPolicy must list them in `endpoints`. */
  calls?: string[];
}

/** A rule for every workload. */
export class Policy<Config> {
  constructor(readonly options: PolicyOptions<Config>) {
    if (options.validationLookups && !options.validate) {
      throw new TypeError("validationLookups are for validate, which this policy lacks");
    }
  }

  /** Returns what the host is told of a config. */
  checkConfig(config: Document): Violation[] {
    return collect(() => {
      // The config is read strictly, or a misspelt setting would be a rule that silently does not hold.
      const parsed = parseConfig(this.options.config, config, { strict: true });
      return this.options.checkConfig?.(parsed) ?? [];
    });
  }

  /** Returns the patch that the host gets. */
  mutate(subject: Subject, config: Document): Patch {
    const patch = new Patch(subject);
    checkHasRun("mutate", this.options.mutate?.(subject, parseConfig(this.options.config, config), patch));
    return patch;
  }

  /** Returns the violations that the host gets. */
  validate(subject: Subject, config: Document): Violation[] {
    const parsed = parseConfig(this.options.config, config);
    return collect(() => this.options.validate?.(subject, parsed) ?? []);
  }

  /** Returns the lookups that the host makes before it calls `validate`. */
  validationLookups(subject: Subject, config: Document): Lookup[] {
    return [...(this.options.validationLookups?.(subject, parseConfig(this.options.config, config)) ?? [])];
  }

  /** Returns the actions that the host gets. */
  supervise(view: View, config: Document): Actions {
    const actions = new Actions(view);
    checkHasRun("supervise", this.options.supervise?.(view, parseConfig(this.options.config, config), actions));
    return actions;
  }
}

/** Returns what the policy tells the host of itself. */
export function describePolicy({ options }: Policy<any>): Document {
  const { name, version, mutate, validate, supervise, supervises = ["RayJob"] } = options;
  const { reads, looksUp, creates, calls } = options;
  // An older host would load the policy, and never call these two functions.
  const requires = (["supervise", "validationLookups"] as const).filter((capability) => options[capability]);
  const validatesWithLookups = Boolean(options.validationLookups);
  const needs = { requires, reads, looksUp, creates, calls };
  const extensions = { ...needs, supervises: supervise ? supervises : [], validatesWithLookups };
  return { name, version, mutates: Boolean(mutate), validates: Boolean(validate), extensions };
}

/** The type `void` lets a promise and a generator through, and what they do would be lost. */
function checkHasRun(name: string, returned: any): void {
  const isPromise = typeof returned?.then === "function";
  const isGenerator = typeof returned?.next === "function";
  if (isPromise || isGenerator) {
    throw new TypeError(`${name} must be neither async nor a generator`);
  }
}
