import { type Document, at, clone, escape, isDocument, put, toJson, unescape } from "./document.js";
import type { Subject } from "./subject.js";

/**
 * Changes to a `Subject`, each at a JSON Pointer such as `/cluster/spec/rayVersion`. A `PodSet` and a `Container` have
 * theirs at hand. Each change sees those before it.
 */
export class Patch {
  /** The JSON Patch so far. */
  readonly operations: Document[] = [];
  readonly #subject: Subject;
  // The parts that have been looked at, as they are by now.
  readonly #parts: Document = {};

  constructor(subject: Subject) {
    this.#subject = subject;
  }

  /** A copy of the value there, or `undefined` if there is none. */
  get(pointer: string): any {
    return clone(this.#find(pointer));
  }

  /** Sets the value there, and adds the objects that lead to it. A last step of `-` appends to a list. */
  set(pointer: string, value: unknown): void {
    if (value === undefined) throw new TypeError(`cannot set ${pointer} to undefined; remove it instead`);
    // Now, since a copy would have null for NaN.
    toJson(value);
    const isNew = this.#find(pointer) === undefined;
    const [above, key] = split(pointer);
    const parent = this.#find(above);
    if (parent === undefined) return this.set(above, key === "-" ? [value] : { [key]: value });
    if (Array.isArray(parent) && (key === "-" || key === String(parent.length))) parent.push(clone(value));
    else if (isDocument(parent) || !isNew) put(parent, key, clone(value));
    else throw new RangeError(`cannot set ${pointer}: the value at ${above} has no such place`);
    this.operations.push({ op: isNew ? "add" : "replace", path: pointer, value: clone(value) });
  }

  /** Sets the value there, unless there is one. */
  setDefault(pointer: string, value: unknown): void {
    if (this.#find(pointer) === undefined) this.set(pointer, value);
  }

  /** Appends `item` to the list there, unless an item has the same values for `keys`. */
  pushDefault(pointer: string, item: Document, keys: string[] = ["name"]): void {
    const isSame = (other: Document) => keys.every((key) => isEqual(other[key], item[key]));
    if (!this.#find(pointer)?.some(isSame)) this.set(`${pointer}/-`, item);
  }

  /** Gives each container of each Pod template an `EnvVar`, unless it has one of that name. Init containers get none. */
  defaultEnv(variable: Document): void {
    for (const { pointer, init } of this.#subject.containers()) {
      if (pointer && !init) this.pushDefault(`${pointer}/env`, variable);
    }
    // A selected cluster has its Pods already, so only the request reaches the driver.
    if (!this.#subject.cluster && this.#subject.request && typeof variable.value === "string") {
      this.setDefault(`/request/runtime_env/env_vars/${escape(variable.name)}`, variable.value);
    }
  }

  /** Removes the value there, if there is one. */
  remove(pointer: string): void {
    if (this.#find(pointer) === undefined) return;
    const [above, key] = split(pointer);
    const parent = this.#find(above);
    if (Array.isArray(parent)) parent.splice(Number(key), 1);
    else delete parent[key];
    this.operations.push({ op: "remove", path: pointer });
  }

  #find(pointer: string): any {
    const part = pointer.split("/")[1];
    if (part && !Object.hasOwn(this.#parts, part)) this.#parts[part] = this.#subject.at(`/${part}`);
    return at(this.#parts, pointer);
  }
}

/** Whatever the order of their keys, and with null for what is absent. */
function isEqual(one: any, other: any): boolean {
  if (!one || !other || typeof one !== "object" || typeof other !== "object") return (one ?? null) === (other ?? null);
  return Object.keys({ ...one, ...other }).every((key) => isEqual(one[key], other[key]));
}

function split(pointer: string): [above: string, key: string] {
  const last = pointer.lastIndexOf("/");
  return [pointer.slice(0, last), unescape(pointer.slice(last + 1))];
}
