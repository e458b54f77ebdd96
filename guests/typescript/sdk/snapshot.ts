/** What a mode is shown. Each constructor takes its part as a case file spells it, where an empty field is left out. */

import { type Document, at, clone, escape } from "./document.js";
import { type Pod, type RetriedAttempt, podsOf, retriedAttempts } from "./history.js";
import { Request } from "./request.js";
import { type Call, type CallResult, type Lookup, askForCall, askForLookup, callResults } from "./requests.js";
import { splitState } from "./state.js";

// The fields that say how an entrypoint runs.
const INHERITED_BY_CHILD_JOBS = [
  "runtimeEnvYAML",
  "metadata",
  "entrypointNumCpus",
  "entrypointNumGpus",
  "entrypointResources",
];
// The longest name that a batch Job may have, since its Pods carry the name as a label.
const LONGEST_NAME = 63;
// The length of a dash and eight hexadecimal digits.
const HASH_SUFFIX_LENGTH = 9;

/** The part of `status.jobDeploymentStatus` that a mode decides. */
export type Phase = "Initializing" | "Waiting" | "Running" | "Complete" | "Failed";
/** A job's status in Ray. */
export type JobStatus = "PENDING" | "RUNNING" | "SUCCEEDED" | "FAILED" | "STOPPED";

/** A Kubernetes kind, such as `batch/v1` `Job`. */
export interface Kind {
  apiVersion: string;
  kind: string;
}

/** One run of a RayJob. A retry, or resuming, starts another. */
export interface Attempt {
  /** Counts from 1. */
  number: number;
  /** The job's submission id in Ray, once it has one. */
  jobId?: string;
  clusterName: string;
  startedAt: number;
  phase: Phase;
  /** The attempt is over, and the host is about to take it down. Only a mode with a grace period sees this. */
  ending?: { cause: "deadline" | "suspend" | "deletion" | "finished" | "retry"; since: number };
}

/** What a container needs in order to talk to the cluster. Secrets appear only as references. */
export interface Access {
  /** The dashboard's `host:port` inside Kubernetes, with no scheme. */
  address?: string;
  /** The dashboard's port on the head Pod itself. */
  port: number;
  env: Document[];
  envFrom: Document[];
  volumes: Document[];
  volumeMounts: Document[];
  /** The `command` that runs one argument as a script in the cluster's image. */
  shell: string[];
}

/** Ray's record of a job. */
export interface JobRecord {
  status: JobStatus;
  message: string;
  errorType?: string;
  exitCode?: number;
  startedAt?: number;
  endedAt?: number;
}

/** How far a batch Job has come. */
export interface Completion {
  state: "unfinished" | "succeeded" | "failed";
  /** The termination message of one that succeeded, or why it failed. */
  message: string;
}

/** The attempt's RayCluster. */
export class Cluster {
  /** What the job asks for, before the plan's patch. Absent when it selects an existing cluster. */
  readonly desired?: Document;
  readonly live?: Document;
  readonly ready: boolean = false;
  /** The number of worker Pods, over all groups that are not suspended. */
  readonly desiredWorkers: number = 0;
  readonly minWorkers: number = 0;
  /** The head Pod: its metadata, its phase, its conditions and its containers' states. */
  readonly headPod?: Document;

  constructor(given: Document) {
    Object.assign(this, given);
  }

  /** Whether the job runs on someone else's cluster, through `clusterSelector`. */
  get isSelected(): boolean {
    return this.desired === undefined;
  }

  /** A copy of the head's Pod spec, as its template has it. Absent while a selected cluster does not exist. */
  get headSpec(): Document | undefined {
    return clone(at(this.live ?? this.desired, "/spec/headGroupSpec/template/spec"));
  }
}

/** An object that this attempt planned or owns. */
export class ObservedObject {
  readonly kind: Kind;
  readonly name: string;
  /** It is `pending` until it is created, `gone` once it exists no longer, and `refused` if it cannot be written. */
  readonly state: "pending" | "live" | "gone" | "refused";
  /** The object, while it is `live`. A batch Job comes without `spec.template`, and a Secret without `data`. */
  readonly live?: Document;
  /** The Pods that it controls, oldest first. */
  readonly pods: Document[];
  /** Why it is `refused`: a quota, an invalid field, a name that someone else holds. */
  readonly refusal?: string;

  constructor({ kind, name, state }: Document) {
    this.kind = kind;
    this.name = name;
    this.state = variantOf(state);
    this.live = state.live?.object;
    this.pods = state.live?.pods ?? [];
    this.refusal = state.refused;
  }

  /**
   * Returns how far this batch Job or RayJob has come.
   *
   * A batch Job's message is that of its last Pod to end that way. A RayJob that was stopped in Ray has failed.
   */
  completion(): Completion {
    if (this.state === "gone") return { state: "failed", message: `${this.kind.kind} ${this.name} was deleted` };
    if (this.kind.kind === "RayJob") return completionOfRayJob(this.live?.status ?? {});

    const terminations = terminatedContainers(this.pods);
    if (trueCondition(this.live, "Complete")) {
      const withMessage = terminations.find(({ exitCode, message }) => exitCode === 0 && message);
      return { state: "succeeded", message: withMessage?.message ?? "" };
    }
    const failure = trueCondition(this.live, "Failed");
    if (!failure) return { state: "unfinished", message: "" };
    const failedContainer = terminations.find(({ exitCode }) => exitCode !== 0);
    if (failedContainer) return { state: "failed", message: describeExit(failedContainer) };
    return { state: "failed", message: failure.message ?? failure.reason ?? "no reason given" };
  }
}

function completionOfRayJob({ jobDeploymentStatus: phase, jobStatus, message = "" }: Document): Completion {
  if (phase === "Complete" && jobStatus === "STOPPED") return { state: "failed", message: "it was stopped in Ray" };
  if (phase === "Complete") return { state: "succeeded", message };
  if (phase === "Failed" || phase === "ValidationFailed") return { state: "failed", message };
  return { state: "unfinished", message: "" };
}

/** Returns an object's condition of that type, if its status is `True`. */
function trueCondition(object: Document | undefined, type: string): Document | undefined {
  const conditions: Document[] = object?.status?.conditions ?? [];
  return conditions.find((condition) => condition.type === type && condition.status === "True");
}

/** Lists the state `terminated` of each container that has ended, the newest Pod first. */
function terminatedContainers(pods: Document[]): Document[] {
  const statuses: Document[] = pods.toReversed().flatMap((pod) => pod.status?.containerStatuses ?? []);
  return statuses.map((status) => status.state?.terminated).filter((terminated) => terminated?.exitCode != null);
}

function describeExit({ exitCode, message, reason }: Document): string {
  const trimmed = message?.trim();
  return trimmed ? `exit code ${exitCode}: ${trimmed}` : `exit code ${exitCode} (${reason ?? "Error"})`;
}

/** What Ray says. */
export class Ray {
  /** `notFound` means that Ray answers and has never shown the job, and `lost` that the job is beyond recovery. */
  readonly job: "notAsked" | "unreachable" | "notFound" | "lost" | "found";
  /** Ray's record, while the job is `found`. */
  readonly record?: JobRecord;
  readonly unreachableSince?: number;
  /** The Ray session of this attempt. A head that restarts without its state has a new one. */
  readonly session?: string;
  /** When this view was first seen. */
  readonly seenAt?: number;
  /** What became of the plan's `submit`. */
  readonly submit: "none" | "pending" | "accepted" | "rejected";
  readonly rejection?: string;

  constructor({ job = "notAsked", session, seenAt, submit = "none" }: Document) {
    this.job = variantOf(job);
    this.record = job.found && toRecord(job.found);
    this.unreachableSince = time(job.unreachable);
    this.session = session;
    this.seenAt = time(seenAt);
    this.submit = variantOf(submit);
    this.rejection = submit.rejected;
  }

  /** Ray's record of the job, if it has ended. */
  get result(): JobRecord | undefined {
    const isActive = this.record?.status === "PENDING" || this.record?.status === "RUNNING";
    return isActive ? undefined : this.record;
  }

  /** Whether Ray has the job, or had it. */
  get hasSeenJob(): boolean {
    return this.job === "found" || this.job === "lost";
  }
}

/** The lookups and calls that each snapshot has been asked for, while a mode is planning for it. */
const asked = new WeakMap<Snapshot, Document>();

/** Runs `plan`, and notes in `requests` the lookups and calls that it asks of the snapshot. */
export function noteRequests<T>(snapshot: Snapshot, requests: Document, plan: () => T): T {
  // One mode may call another with the same snapshot, and each must get its own requests.
  const outer = requestsOf(snapshot);
  asked.set(snapshot, requests);
  try {
    return plan();
  } finally {
    asked.set(snapshot, outer);
  }
}

function requestsOf(snapshot: Snapshot): Document {
  return asked.get(snapshot) ?? {};
}

/**
 * Everything that a mode may know about one RayJob, at one moment.
 * What you ask for with `lookUp` and `call` is added to whichever plan the mode returns.
 */
export class Snapshot {
  /** The time. A guest has no other clock. */
  readonly now: number;
  /** The SubmissionMode's `config`. */
  readonly config: Document;
  /** What the last plan saved. It may be empty in any phase, and the job's author can edit it. */
  readonly state: string;
  /** What `Plan.remember` has saved in this attempt, by key. It is no safer than `state`. */
  readonly remembered: Document;
  /** The RayJob. */
  readonly job: Document;
  readonly attempt: Attempt;
  readonly cluster: Cluster;
  readonly access: Access;
  readonly objects: ObservedObject[];
  readonly ray: Ray;
  /** Whatever newer hosts add. */
  readonly extensions: Document;
  readonly #request: Document;

  constructor(given: Document) {
    const { startedAt, ending } = given.attempt;
    const { state, remembered } = splitState(given.state ?? "");
    this.now = new Date(given.now).getTime();
    this.config = given.config ?? {};
    this.state = state;
    this.remembered = remembered;
    this.job = given.job;
    this.attempt = {
      ...given.attempt,
      startedAt: time(startedAt),
      ending: ending && { cause: ending.cause, since: time(ending.since) },
    };
    this.cluster = new Cluster(given.cluster);
    this.access = { port: 0, env: [], envFrom: [], volumes: [], volumeMounts: [], shell: [], ...given.access };
    this.objects = (given.objects ?? []).map((object: Document) => new ObservedObject(object));
    this.ray = new Ray(given.ray);
    this.extensions = given.extensions ?? {};
    this.#request = given.request;
  }

  /** The last 32 attempts that failed and were retried, oldest first. It needs the capability `supervise`. */
  get attempts(): RetriedAttempt[] {
    return retriedAttempts(this.extensions);
  }

  /** The cluster's Pods, if the mode `reads` them. */
  get pods(): Pod[] {
    return podsOf(this.extensions);
  }

  /** The mode's calls, by key. */
  get calls(): Record<string, CallResult> {
    return callResults(this.extensions);
  }

  /** What `Plan.save` has saved in any attempt, by key. */
  get lastingState(): Document {
    return this.extensions.lastingState ?? {};
  }

  /** The outputs of all the job's guests. */
  get outputs(): Record<string, string> {
    return this.extensions.outputs ?? {};
  }

  /**
   * Returns the objects that a lookup finds, and has the mode called again when they change.
   *
   * It returns `undefined` if the host has yet to look. The host then drops the rest of this plan, and calls again at
   * once. So ask for the same lookups each time.
   */
  lookUp(lookup: Lookup): Document[] | undefined {
    return askForLookup(requestsOf(this), this.extensions, lookup);
  }

  /** Has the host send an HTTP request, at least once. Returns `undefined` until it is answered or abandoned. */
  call(call: Call): CallResult | undefined {
    return askForCall(requestsOf(this), this.extensions, call);
  }

  /** Returns the submission that the RayJob describes, ready to be edited. */
  request(): Request {
    return new Request(clone(this.#request));
  }

  /** Returns one of the RayJob's annotations. They are how it passes parameters to a guest. */
  annotation(key: string): string | undefined {
    return at(this.job, `/metadata/annotations/${escape(key)}`);
  }

  /** Returns the object of that kind and name, if this attempt has planned or owns one. */
  object(kind: string, name: string): ObservedObject | undefined {
    return this.objects.find((object) => object.kind.kind === kind && object.name === name);
  }

  /**
   * Makes a name for a batch Job from the RayJob's name, a dash and `role`.
   * If that is too long, the RayJob's name is cut to fit and gets a hash.
   */
  childName(role: string): string {
    const job: string = this.job.metadata?.name ?? "";
    const room = LONGEST_NAME - `-${role}`.length;
    if (job.length <= room) return `${job}-${role}`;
    const end = Math.max(room - HASH_SUFFIX_LENGTH, 0);
    const startOfName = job.slice(0, end).replace(/[.-]+$/, "");
    const hash = fnv1a(job).toString(16).padStart(8, "0");
    return `${startOfName}-${hash}-${role}`;
  }

  /**
   * Makes a RayJob in HTTPMode that runs `entrypoint` on this attempt's cluster. `completion` follows it.
   *
   * It has this job's runtime env, metadata and entrypoint resources.
   */
  childJob(name: string, entrypoint: string): Document {
    const ownFields = Object.entries(this.job.spec ?? {});
    const spec = {
      ...Object.fromEntries(ownFields.filter(([key]) => INHERITED_BY_CHILD_JOBS.includes(key))),
      submissionMode: "HTTPMode",
      clusterSelector: { "ray.io/cluster": this.attempt.clusterName },
      entrypoint,
    };
    return { apiVersion: "ray.io/v1", kind: "RayJob", metadata: { name }, spec };
  }

  /** Whether the host has a capability, for a mode that can do without it. */
  hostHas(capability: string): boolean {
    return this.extensions.capabilities?.includes(capability) ?? false;
  }
}

/** Hashes as the other SDKs do, so that a mode can be ported under running jobs. */
function fnv1a(text: string): number {
  let hash = 0x811c9dc5;
  for (const character of text) {
    hash = Math.imul(hash ^ character.charCodeAt(0), 0x01000193) >>> 0;
  }
  return hash;
}

function toRecord(found: Document): JobRecord {
  const record = { message: "", ...found, startedAt: time(found.startedAt), endedAt: time(found.endedAt) };
  return record as JobRecord;
}

/** Returns the name of a variant, which is spelt `"name"` or `{ name: value }`. */
function variantOf<Name extends string>(given: string | Document): Name {
  return (typeof given === "string" ? given : Object.keys(given)[0]) as Name;
}

/** Reads a time, which is text in a case file and a number in a component. */
function time(given: string | number | undefined): number | undefined {
  return given === undefined ? undefined : new Date(given).getTime();
}
