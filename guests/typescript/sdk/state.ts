/**
 * Keys in a plan's one `state` string, so that a mode, its helpers and a built-in plan can each keep their own.
 *
 * Without keys the state is plain text. With keys it is a JSON object, in which that text lies under the empty key.
 * The other SDKs write the same.
 */

import { type Document, isDocument, parseOrUndefined, toJson } from "./document.js";

const PLAIN_KEY = "";

/** Reads a state. The job's author can edit it, so whatever is no JSON object is plain text. */
export function keysOf(state: string): Document {
  const parsed = parseOrUndefined(state);
  if (isDocument(parsed)) return parsed;
  return state ? { [PLAIN_KEY]: state } : {};
}

export function withKey(state: string, key: string, value: unknown): string {
  const entries = Object.entries({ ...keysOf(state), [key]: value });
  // The keys are sorted, so that the order in which helpers run changes nothing.
  entries.sort(([one], [other]) => (one < other ? -1 : 1));
  return toJson(Object.fromEntries(entries));
}

export function plainTextOf(state: string): string {
  const plain = keysOf(state)[PLAIN_KEY];
  return typeof plain === "string" ? plain : state;
}
