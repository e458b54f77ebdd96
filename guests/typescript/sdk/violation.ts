/** What is wrong with a job, a workload or a config. */

/**
 * What is wrong with one field. A check may yield it, throw it, or return it, alone or in a list.
 *
 * For a mode, `field` is a path into the RayJob, such as `spec.backoffLimit`. For a policy it is a path into the
 * subject, such as `cluster.spec.rayVersion`, or a JSON Pointer. One that begins with `config` is about the config.
 */
export class Violation {
  constructor(
    readonly field: string,
    readonly message: string,
  ) {}

  toString(): string {
    return `${this.field}: ${this.message}`;
  }
}

/** What a check may return. */
export type Found = Iterable<Violation> | Violation;

function* each(found: Found): Generator<Violation> {
  if (found instanceof Violation) {
    yield found;
    return;
  }
  if (typeof found !== "object" || found === null || !(Symbol.iterator in found)) {
    throw new TypeError(`a check must yield its violations, or return a list of them, not ${String(found)}`);
  }
  // A `for` would drop what a generator returns, and so let the workload through.
  const returned: Found | undefined = yield* found;
  if (returned != null) {
    yield* each(returned);
  }
}

/** Runs a check, and gathers the violations that it yields, returns or throws. */
export function collect(check: () => Found): Violation[] {
  const violations = [];
  try {
    // They are taken one at a time, so that those before an exception are kept.
    for (const violation of each(check())) {
      violations.push(violation);
    }
  } catch (thrown) {
    if (!(thrown instanceof Violation)) throw thrown;
    violations.push(thrown);
  }
  return violations;
}
