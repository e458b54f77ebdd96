/**
 * A mode's keyed state, in the one string that the host saves for an attempt.
 *
 * While no key is set, the string is the plan's plain `state`. Otherwise it is a mark and a JSON object, in which the
 * plain state has the empty key. The other SDKs write the same.
 */

import { type Document, isDocument, parseOrUndefined, toJson } from "./document.js";

const MARK = "rayprism-keys:";

interface State {
  state: string;
  remembered: Document;
}

/** Reads the saved string. The job's author can edit it, so whatever does not fit is plain state. */
export function splitState(saved: string): State {
  const keys = saved.startsWith(MARK) ? parseOrUndefined(saved.slice(MARK.length)) : undefined;
  if (isDocument(keys)) {
    const { "": state = "", ...remembered } = keys;
    if (typeof state === "string") return { state, remembered };
  }
  return { state: saved, remembered: {} };
}

/** Returns the string to save. */
export function joinState({ state, remembered }: State): string {
  if (typeof state !== "string") {
    throw new TypeError(`a plan's state must be a string, not ${JSON.stringify(state)}`);
  }
  if (Object.hasOwn(remembered, "")) {
    throw new RangeError("a remembered key must not be empty");
  }
  const entries = Object.entries(remembered).filter(([, value]) => value != null);
  if (entries.length === 0 && !state.startsWith(MARK)) return state;
  if (state) {
    entries.push(["", state]);
  }
  // The keys are sorted, so that the order in which helpers run changes nothing.
  entries.sort(([one], [other]) => (one < other ? -1 : 1));
  return MARK + toJson(Object.fromEntries(entries));
}
