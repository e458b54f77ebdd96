/** What both a mode and a supervisor can ask the host for: lookups and calls. */

import { type Document, isEqual, parseOrUndefined, show, toJson } from "./document.js";

/** Objects to read: the one with `name`, or else those that have all of `labels`. */
export interface Lookup {
  apiVersion: string;
  kind: string;
  name?: string;
  labels?: Record<string, string>;
  /** By default, the workload's. */
  namespace?: string;
}

/** An HTTP request that the host sends to one of the guest's endpoints. */
export interface Call {
  /** Names the call for as long as the workload lasts: a later call with the same key is not sent. */
  key: string;
  endpoint: string;
  /** By default, `POST`. */
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** It is added to the endpoint's URL. */
  path?: string;
  query?: Record<string, string>;
  /** It is sent as JSON. */
  body?: unknown;
}

/** What has come of a call. */
export class CallResult {
  /** A call is abandoned if it gets no answer for a day. */
  readonly state: "pending" | "answered" | "abandoned";
  /** The HTTP status of the answer. */
  readonly status?: number;
  readonly body: string;
  /** Whether the body was cut, at 4 KiB. */
  readonly truncated: boolean;

  constructor({ state, status, body = "", truncated = false }: Document) {
    this.state = state;
    this.status = status;
    this.body = body;
    this.truncated = truncated;
  }

  /** Whether there is an answer, of any status. */
  get answered(): boolean {
    return this.state === "answered";
  }

  /** Whether there is an answer with a status of 2xx. */
  get ok(): boolean {
    return this.status !== undefined && this.status >= 200 && this.status < 300;
  }

  /** Parses the body. Returns `undefined` if it is not JSON, or not all of it is there. */
  json(): any {
    return this.truncated ? undefined : parseOrUndefined(this.body);
  }
}

/** Reads the calls of a view, or of a snapshot's extensions. */
export function callResults(shown: Document): Record<string, CallResult> {
  const calls = Object.entries<Document>(shown.calls ?? {});
  return Object.fromEntries(calls.map(([key, call]) => [key, new CallResult(call)]));
}

/** Returns the result of a lookup, if a view or the extensions of a snapshot or a subject have it. */
export function foundIn(shown: Document, lookup: Lookup): Document[] | undefined {
  const found = shown.lookups?.find((each: Lookup) => isEqual(inFull(each), inFull(lookup)));
  return found && (found.objects ?? []);
}

/** Fills in what the host leaves out as empty, and drops anything else. */
function inFull({ apiVersion, kind, namespace = "", name = "", labels = {} }: Lookup): Lookup {
  return { apiVersion, kind, namespace, name, labels };
}

/** Adds a lookup to an answer, and returns its result if that is `shown`. */
export function askForLookup(answer: Document, shown: Document, lookup: Lookup): Document[] | undefined {
  addRequest(answer, "lookups", lookup);
  return foundIn(shown, lookup);
}

/** Adds a call to an answer, and returns its result if it is `shown` as answered or abandoned. */
export function askForCall(answer: Document, shown: Document, call: Call): CallResult | undefined {
  addRequest(answer, "calls", call);
  const results = callResults(shown);
  const result = Object.hasOwn(results, call.key) ? results[call.key] : undefined;
  return result?.state === "answered" || result?.state === "abandoned" ? result : undefined;
}

/** Adds to one of an answer's lists. Two helpers may ask for the same, which must count once toward the limits. */
export function addRequest(answer: Document, key: string, request: Document): void {
  const earlier: Document[] = answer[key] ?? [];
  if (!earlier.some((each) => isEqual(each, request))) {
    answer[key] = [...earlier, copy(request)];
  }
}

/** Sets a key in one of an answer's maps. JSON has no `undefined`, so that removes the key as `null` does. */
export function setKey(answer: Document, field: string, key: string, value: unknown): void {
  answer[field] = { ...answer[field], [key]: copy(value ?? null) };
}

export function setOutput(answer: Document, key: string, value: string | null): void {
  if (typeof value !== "string" && value !== null) {
    throw new TypeError(`the output ${key} must be a string, not ${show(value)}`);
  }
  setKey(answer, "outputs", key, value);
}

/** Copies a value for the host. This throws on NaN, which `clone` would turn into null. */
function copy(value: unknown): unknown {
  return JSON.parse(toJson(value));
}
