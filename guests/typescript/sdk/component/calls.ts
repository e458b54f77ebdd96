/** What the two worlds share. */

import { type Document, show, wellFormed } from "../document.js";
import { log } from "../log.js";
import type { Violation } from "../violation.js";

/** Sends the console's output to the host's log. A component has no console of its own, so it would be lost. */
export function consoleToLog(): void {
  for (const method of ["debug", "log", "info", "warn", "error"] as const) {
    const level = method === "log" ? "info" : method;
    console[method] = (...parts) => log[level](parts.map(show).join(" "));
  }
}

/** Checks that `value` is a string, and makes it one that UTF-8 can hold. The bindings would trap on anything else. */
export function text(value: unknown, what: string): string {
  if (typeof value !== "string") {
    throw new TypeError(`${what} must be a string, not ${JSON.stringify(value)}`);
  }
  return wellFormed(value);
}

export function fromViolations(violations: Violation[]): Document[] {
  return violations.map(({ field, message }) => ({
    field: text(field, "a field"),
    message: text(message, "a message"),
  }));
}

/** Parses a config. `null` reads as one with nothing in it. */
export function toConfig(json: string): Document {
  return JSON.parse(json) ?? {};
}

/** Returns a copy of `record`, with the JSON text under each of `keys` parsed. `null` becomes `undefined`. */
export function parseFields(record: Document, keys: string[]): Document {
  const parsed = { ...record };
  for (const key of keys) {
    parsed[key] = JSON.parse(record[key] ?? "null") ?? undefined;
  }
  return parsed;
}
