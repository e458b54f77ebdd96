/** A policy, and what the host asks of it. */

import { type Setting, parseConfig } from "./config.js";
import type { Document } from "./document.js";
import { Patch } from "./patch.js";
import type { Subject } from "./subject.js";
import { type Found, type Violation, collect } from "./violation.js";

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
}

/** A rule for every workload. */
export class Policy<Config> {
  constructor(readonly options: PolicyOptions<Config>) {}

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
    const returned: any = this.options.mutate?.(subject, parseConfig(this.options.config, config), patch);
    // The type `void` lets both of these through, and their changes would be lost.
    const isPromise = typeof returned?.then === "function";
    const isGenerator = typeof returned?.next === "function";
    if (isPromise || isGenerator) {
      throw new TypeError("mutate must be neither async nor a generator");
    }
    return patch;
  }

  /** Returns the violations that the host gets. */
  validate(subject: Subject, config: Document): Violation[] {
    const parsed = parseConfig(this.options.config, config);
    return collect(() => this.options.validate?.(subject, parsed) ?? []);
  }
}
