/** Writing a JSON Patch in which each change sees those before it. */

import { type Document, at, clone, isDocument, isEqual, put, toJson, unescape } from "./document.js";

/** Changes to a document, each at a JSON Pointer. Each change sees those before it, whoever made them. */
export class JsonPatch {
  readonly #original?: Document;
  // The parts of the document that have been looked at, after the first `#applied` operations.
  readonly #parts: Document = {};
  readonly #copied = new Set<string>();
  #applied = 0;

  constructor(
    document: Document | undefined,
    /** The JSON Patch so far. */
    readonly operations: Document[],
  ) {
    this.#original = document;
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

    const appends = Array.isArray(parent) && (key === "-" || key === String(parent.length));
    if (isNew && !appends && !isDocument(parent)) {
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

  /** Removes the value at `pointer`, if there is one. */
  remove(pointer: string): void {
    if (this.#find(pointer) !== undefined) {
      this.operations.push({ op: "remove", path: pointer });
    }
  }

  /** Follows `pointer` in the document as the operations so far leave it. */
  #find(pointer: string): any {
    for (const operation of this.operations.slice(this.#applied)) {
      this.#apply(operation);
    }
    this.#applied = this.operations.length;
    return this.#follow(pointer);
  }

  /** Follows `pointer`, and first copies the part of the document that it names if that is new. */
  #follow(pointer: string): any {
    if (!this.#original) {
      throw new RangeError("there is no cluster to patch: the job selects one, or the guest does not read `cluster`");
    }
    const part = pointer.split("/")[1];
    if (part && !this.#copied.has(part)) {
      this.#copied.add(part);
      put(this.#parts, unescape(part), clone(at(this.#original, `/${part}`)));
    }
    return at(this.#parts, pointer);
  }

  /** Carries out an operation as far as it fits. The host reports one that does not. */
  #apply({ op, path, from, value }: Document): void {
    const placed = op === "copy" || op === "move" ? this.#follow(from) : value;
    if (op === "move") {
      this.#takeOut(from);
    }
    if (op === "remove" || op === "replace") {
      this.#takeOut(path);
    }
    if (op !== "remove" && op !== "test") {
      this.#putIn(path, clone(placed));
    }
  }

  #takeOut(pointer: string): void {
    const { parent, key } = this.#place(pointer);
    if (Array.isArray(parent)) {
      parent.splice(Number(key), 1);
    } else if (isDocument(parent)) {
      delete parent[key];
    }
  }

  #putIn(pointer: string, value: unknown): void {
    const { parent, key } = this.#place(pointer);
    if (Array.isArray(parent)) {
      parent.splice(key === "-" ? parent.length : Number(key), 0, value);
    } else if (isDocument(parent)) {
      put(parent, key, value);
    }
  }

  /** Returns the parent of the value at `pointer`, and the value's key in it. */
  #place(pointer: string): { parent: unknown; key: string } {
    this.#follow(pointer);
    const { above, key } = splitLast(pointer);
    return { parent: this.#follow(above), key };
  }
}

/** Splits a pointer into that of its parent, and its last step as a key. */
function splitLast(pointer: string): { above: string; key: string } {
  const slash = pointer.lastIndexOf("/");
  return { above: pointer.slice(0, slash), key: unescape(pointer.slice(slash + 1)) };
}
