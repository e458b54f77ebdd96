/** What the two worlds share. */

import { type Document, show, wellFormed } from "../document.js";
import { log } from "../log.js";
import type { Violation } from "../violation.js";

/** A component has no console of its own, so what is written there would be lost. */
export function consoleToLog(): void {
  for (const name of ["debug", "log", "info", "warn", "error"] as const) {
    console[name] = (...parts) => log[name === "log" ? "info" : name](parts.map(show).join(" "));
  }
}

/** The bindings would trap on anything else. */
export function text(value: unknown, what: string): string {
  if (typeof value !== "string") throw new TypeError(`${what} must be a string, not ${JSON.stringify(value)}`);
  return wellFormed(value);
}

export function violations(found: Violation[]): Document[] {
  return found.map((it) => ({ field: text(it.field, "a field"), message: text(it.message, "a message") }));
}

/** `record`, with the JSON text under each of `keys` parsed. */
export function parsed(record: Document, keys: string[]): Document {
  const entries = keys.map((key) => [key, JSON.parse(record[key] ?? "null") ?? undefined]);
  return { ...record, ...Object.fromEntries(entries) };
}
