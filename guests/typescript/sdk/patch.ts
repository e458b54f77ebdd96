/** How a policy changes a workload. */

import { type Document, escape } from "./document.js";
import { JsonPatch } from "./json-patch.js";
import { type Subject, partsOf } from "./subject.js";

/**
 * Changes to a `Subject`, each at a JSON Pointer such as `/cluster/spec/rayVersion`. A `PodSet` and a `Container` have
 * their pointers at hand. Each change sees those before it.
 */
export class Patch extends JsonPatch {
  readonly #subject: Subject;

  constructor(subject: Subject) {
    super(partsOf(subject), []);
    this.#subject = subject;
  }

  /** Gives an `EnvVar` to each container of each Pod template that has none of that name. Init containers get none. */
  defaultEnv(variable: Document): void {
    for (const container of this.#subject.containers()) {
      if (container.pointer && !container.init) {
        this.pushDefault(`${container.pointer}/env`, variable);
      }
    }
    // A selected cluster has its Pods already, so only the request reaches the driver.
    const runsOnSelectedCluster = !this.#subject.cluster && Boolean(this.#subject.request);
    if (runsOnSelectedCluster && typeof variable.value === "string") {
      this.setDefault(`/request/runtime_env/env_vars/${escape(variable.name)}`, variable.value);
    }
  }
}
