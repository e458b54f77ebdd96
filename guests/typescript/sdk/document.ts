/** JSON, as it comes from the host and goes back to it. */

/** A JSON object, such as a RayJob. */
export type Document = Record<string, any>;

/** Spells a key, such as a label's, as one step of a JSON Pointer. */
export function escape(key: string): string {
  return key.replaceAll("~", "~0").replaceAll("/", "~1");
}

export function unescape(step: string): string {
  return step.replaceAll("~1", "/").replaceAll("~0", "~");
}

/** Returns the value at a JSON Pointer, such as `/spec/backoffLimit`, or `undefined` if there is none. */
export function at(document: unknown, pointer: string): any {
  if (pointer && !pointer.startsWith("/")) {
    throw new TypeError(`${pointer} is not a JSON Pointer: it must begin with a slash, as in /spec/entrypoint`);
  }
  let value: any = document;
  for (const step of pointer.split("/").slice(1)) {
    value = child(value, unescape(step));
  }
  return value ?? undefined;
}

/** Returns a field or an item, but nothing that JavaScript adds, such as `length` or `constructor`. */
function child(parent: any, key: string): unknown {
  const canHold = Array.isArray(parent) ? key !== "length" : isDocument(parent);
  return canHold && Object.hasOwn(parent, key) ? parent[key] : undefined;
}

export function isDocument(value: unknown): value is Document {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function clone<T>(value: T): T {
  return value === undefined ? value : JSON.parse(JSON.stringify(value));
}

/** Compares two JSON values. The order of keys does not count, and what is absent equals null. */
export function isEqual(one: any, other: any): boolean {
  if (!hasParts(one) || !hasParts(other)) return (one ?? null) === (other ?? null);
  const keysOfEither = Object.keys({ ...one, ...other });
  return keysOfEither.every((key) => isEqual(one[key], other[key]));
}

function hasParts(value: unknown): boolean {
  return typeof value === "object" && value !== null;
}

/** Parses text that need not be JSON. */
export function parseOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function isTime(value: unknown): boolean {
  return typeof value === "number" && !Number.isNaN(new Date(value).getTime());
}

/** Sets a field. An assignment would drop the key `__proto__`. */
export function put(document: Document, key: string, value: unknown): void {
  Object.defineProperty(document, key, { value, enumerable: true, writable: true, configurable: true });
}

/** Puts U+FFFD for half a character, such as `slice` leaves of an emoji. The host reads only UTF-8. */
export function wellFormed(text: string): string {
  // Node 20 and a component's engine have it, though ES2023 does not.
  return (text as string & { toWellFormed(): string }).toWellFormed();
}

/**
 * Writes JSON for the host. `JSON.stringify` alone would write NaN as null, and half a character as an escape that the
 * host cannot read.
 */
export function toJson(document: unknown): string {
  return JSON.stringify(document, (key, value) => {
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw new RangeError(`JSON cannot hold ${key}: ${value}`);
    }
    return typeof value === "string" ? wellFormed(value) : value;
  });
}

/** Writes any value for a message. */
export function show(value: unknown): string {
  if (typeof value !== "object" || value instanceof Error) return String(value);
  try {
    return JSON.stringify(value);
  } catch {
    // The value holds itself, or a bigint.
    return Object.prototype.toString.call(value);
  }
}
