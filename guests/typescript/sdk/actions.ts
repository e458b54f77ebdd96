/** What a supervisor answers. */

import { type Document, clone, isTime } from "./document.js";
import type { RetryKind } from "./history.js";
import { JsonPatch } from "./json-patch.js";
import type { ObjectOptions, PlannedObject } from "./plan.js";
import type { Call, CallResult, Lookup } from "./requests.js";
import { addRequest, askForCall, askForLookup, setKey, setOutput } from "./requests.js";
import type { ObservedObject } from "./snapshot.js";
import type { RetryChoice, View } from "./view.js";

/**
 * What should be so for a workload. It is desired state: asking for the same again does nothing more.
 * An action that does not fit the moment, such as a `hold` for a job that is running, does nothing.
 */
export class Actions {
  readonly #view: View;
  readonly #asked: Document = {};

  constructor(view: View) {
    this.#view = view;
  }

  /** What the host gets. */
  get answer(): Document {
    const { retry } = this.#asked;
    // To the host, an empty patch would still be a patch, which not every job can take.
    const isUnpatched = retry?.patch.length === 0;
    return isUnpatched ? { ...this.#asked, retry: { ...retry, patch: undefined } } : { ...this.#asked };
  }

  /** Keeps the job's next attempt from starting, for as long as each call asks for it. */
  hold(message: string): void {
    this.#addSentence("hold", message);
  }

  /** Fails the attempt, which may then be retried. `cause` is one word in UpperCamelCase. The first end counts. */
  end(cause: string, message: string): void {
    this.#asked.end ??= { cause, message };
  }

  /**
   * Decides the retry of `view.failure`. The last answer wins, whole.
   *
   * What you set in the result changes `view.cluster`, below `/spec`, for all later attempts. It builds on `patch`,
   * which may be `view.failure.retry.patch`.
   */
  retry(
    kind: RetryKind,
    message = "",
    { delaySeconds = 0, patch = [] }: Partial<Pick<RetryChoice, "delaySeconds" | "patch">> = {},
  ): JsonPatch {
    const operations = clone(patch);
    this.#asked.retry = { kind, message, delaySeconds: Math.ceil(delaySeconds), patch: operations };
    return new JsonPatch(this.#view.cluster, operations);
  }

  /** Suspends a RayCluster, a RayService, or a finished job's own cluster, unless that is to be deleted. */
  suspendCluster(): void {
    this.#asked.cluster ??= "suspend";
  }

  /** Deletes a RayCluster, or a finished job's own cluster. */
  deleteCluster(): void {
    this.#asked.cluster = "delete";
  }

  /**
   * Returns the objects that a lookup finds, and has the guest called again when they change.
   *
   * It returns `undefined` if the host has yet to look. The host then drops the rest of this answer, and calls again at
   * once. So ask for the same lookups each time.
   */
  lookUp(lookup: Lookup): Document[] | undefined {
    return askForLookup(this.#asked, this.#view.given, lookup);
  }

  /**
   * Creates an object at most once, and returns it once the view has it.
   * It is removed at a retry or a suspension. If it is `lasting`, it stays until the workload is deleted.
   */
  createOnce(object: Document, options: ObjectOptions = {}): ObservedObject | undefined {
    return this.#want({ policy: "createOnce", object }, options);
  }

  /** Keeps an object in this form. It is otherwise like `createOnce`. */
  apply(object: Document, options: ObjectOptions = {}): ObservedObject | undefined {
    return this.#want({ policy: "apply", object }, options);
  }

  /** Removes one of this policy's objects. */
  delete(apiVersion: string, kind: string, name: string): void {
    this.#want({ policy: "delete", object: { apiVersion, kind, metadata: { name } } }, {});
  }

  /** Has the host send an HTTP request, at least once. Returns `undefined` until it is answered or abandoned. */
  call(call: Call): CallResult | undefined {
    return askForCall(this.#asked, this.#view.given, call);
  }

  /** Sets one key of `view.state` for later calls. `null` removes the key, and other keys stay. */
  save(key: string, value: unknown): void {
    setKey(this.#asked, "state", key, value);
  }

  /** Sets one of the workload's `status.outputs`. `null` removes it, and other outputs stay. */
  output(key: string, value: string | null): void {
    setOutput(this.#asked, key, value);
  }

  /** Puts a sentence before the workload's message, for as long as each call asks for it. */
  message(text: string): void {
    this.#addSentence("message", text);
  }

  /** Records an event on the workload, when it first appears. `reason` is one word in UpperCamelCase. */
  event(reason: string, message: string): void {
    addRequest(this.#asked, "events", { reason, message, warning: false });
  }

  /** Records a warning, as `event` does. */
  warn(reason: string, message: string): void {
    addRequest(this.#asked, "events", { reason, message, warning: true });
  }

  /** Asks to be called again at that time, even if nothing changes. The earliest time counts. */
  wakeAt(time: number): void {
    if (!isTime(time)) {
      throw new TypeError(`wakeAt takes a time, such as view.now + 1000, not ${String(time)}`);
    }
    this.#asked.wakeAt = Math.min(Math.ceil(time), this.#asked.wakeAt ?? Infinity);
  }

  /**
   * Says how often to ask for Ray's activity, from 5 to 3,600 seconds, or `null` if none is needed for now.
   * The shortest interval counts.
   */
  activityEvery(interval: { seconds: number } | null): void {
    const asked = [Math.ceil(interval?.seconds ?? 0), this.#asked.activitySeconds ?? 0];
    const needed = asked.filter((seconds) => seconds !== 0);
    this.#asked.activitySeconds = needed.length > 0 ? Math.min(...needed) : 0;
  }

  #addSentence(key: string, sentence: string): void {
    this.#asked[key] = key in this.#asked ? `${this.#asked[key]} ${sentence}` : sentence;
  }

  #want(planned: PlannedObject, { lasting }: ObjectOptions): ObservedObject | undefined {
    addRequest(this.#asked, "objects", { ...planned, lasts: lasting ? "job" : "attempt" });
    return this.#view.object(planned.object.kind, planned.object.metadata?.name);
  }
}
