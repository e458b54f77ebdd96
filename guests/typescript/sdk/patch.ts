/** How a policy changes a workload. */

import { type Document, at, clone, escape, isDocument, put, toJson, unescape } from "./document.js";
import type { Subject } from "./subject.js";

/**
 * Changes to a `Subject`, each at a JSON Pointer such as `/cluster/spec/rayVersion`. A `PodSet` and a `Container` have
 * their pointers at hand. Each change sees those before it.
 */
export class Patch {
  /** The JSON Patch so far. */
  readonly operations: Document[] = [];
  readonly #subject: Subject;
  // The parts of the subject that have been looked at, with the changes so far.
  readonly #parts: Document = {};

  constructor(subject: Subject) {
    this.#subject = subject;
  }

  /** Returns a copy of the value at `pointer`, or `undefined` if there is none. */
  get(pointer: string): any {
    return clone(this.#find(pointer));
  }

  /** Sets the value at `pointer`, and adds the objects that lead to it. A last step of `-` appends to a list. */
  set(pointer: string, value: unknown): void {
    if (value === undefined) {
      throw new TypeError(`cannot set ${pointer} to undefined; remove it instead`);
    }
    // This throws on NaN, which a copy would turn into null.
    toJson(value);

    const isNew = this.#find(pointer) === undefined;
    const { above, key } = splitLast(pointer);
    const parent = this.#find(above);
    if (parent === undefined) {
      // An `add` needs its parent to exist, so the parent is added with the value in it.
      this.set(above, key === "-" ? [value] : { [key]: value });
      return;
    }

    if (Array.isArray(parent) && (key === "-" || key === String(parent.length))) {
      parent.push(clone(value));
    } else if (isDocument(parent) || !isNew) {
      put(parent, key, clone(value));
    } else {
      throw new RangeError(`cannot set ${pointer}: the value at ${above} has no such place`);
    }
    this.operations.push({ op: isNew ? "add" : "replace", path: pointer, value: clone(value) });
  }

  /** Sets the value at `pointer`, unless there is one. */
  setDefault(pointer: string, value: unknown): void {
    if (this.#find(pointer) === undefined) {
      this.set(pointer, value);
    }
  }

  /** Appends `item` to the list at `pointer`, unless an item there has the same values for `keys`. */
  pushDefault(pointer: string, item: Document, keys: string[] = ["name"]): void {
    const list: Document[] = this.#find(pointer) ?? [];
    const hasSameKeys = (present: Document) => keys.every((key) => isEqual(present[key], item[key]));
    if (!list.some(hasSameKeys)) {
      this.set(`${pointer}/-`, item);
    }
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

  /** Removes the value at `pointer`, if there is one. */
  remove(pointer: string): void {
    if (this.#find(pointer) === undefined) return;
    const { above, key } = splitLast(pointer);
    const parent = this.#find(above);
    if (Array.isArray(parent)) {
      parent.splice(Number(key), 1);
    } else {
      delete parent[key];
    }
    this.operations.push({ op: "remove", path: pointer });
  }

  /** Follows `pointer`, and first copies the part of the subject that it names if that is new. */
  #find(pointer: string): any {
    const part = pointer.split("/")[1];
    if (part && !Object.hasOwn(this.#parts, part)) {
      this.#parts[part] = this.#subject.at(`/${part}`);
    }
    return at(this.#parts, pointer);
  }
}

/** Compares two JSON values. The order of keys does not count, and what is absent equals null. */
function isEqual(one: any, other: any): boolean {
  if (!hasParts(one) || !hasParts(other)) return (one ?? null) === (other ?? null);
  const keysOfEither = Object.keys({ ...one, ...other });
  return keysOfEither.every((key) => isEqual(one[key], other[key]));
}

function hasParts(value: unknown): boolean {
  return typeof value === "object" && value !== null;
}

/** Splits a pointer into that of its parent, and its last step as a key. */
function splitLast(pointer: string): { above: string; key: string } {
  const slash = pointer.lastIndexOf("/");
  return { above: pointer.slice(0, slash), key: unescape(pointer.slice(slash + 1)) };
}
