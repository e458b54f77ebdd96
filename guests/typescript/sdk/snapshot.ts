/** What a mode is shown. Each constructor takes its part as a case file spells it, where an empty field is left out. */

import { type Document, at, clone, escape } from "./document.js";
import { Request } from "./request.js";

const LONGEST_NAME = 63;

/** The part of `status.jobDeploymentStatus` that a mode decides. */
export type Phase = "Initializing" | "Waiting" | "Running" | "Complete" | "Failed";
export type JobStatus = "PENDING" | "RUNNING" | "SUCCEEDED" | "FAILED" | "STOPPED";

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
  /** Worker Pods, over all groups that are not suspended. */
  readonly desiredWorkers: number = 0;
  readonly minWorkers: number = 0;
  /** Its metadata, its phase, its conditions and its containers' states. */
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
  /** Not yet created, there, there no longer, or not to be written. */
  readonly state: "pending" | "live" | "gone" | "refused";
  /** A batch Job comes without `spec.template`, and a Secret without `data`. */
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

  /** How far this batch Job has come. The message is that of its last Pod to end that way. */
  completion(): Completion {
    if (this.state === "gone") return { state: "failed", message: `Job ${this.name} was deleted` };
    const conditions: Document[] = this.live?.status?.conditions ?? [];
    const held = (type: string) => conditions.find((it) => it.type === type && it.status === "True");
    const statuses: Document[] = this.pods.toReversed().flatMap((pod) => pod.status?.containerStatuses ?? []);
    const ends = statuses.map((it) => it.state?.terminated).filter((end) => end?.exitCode != null);
    if (held("Complete")) {
      return { state: "succeeded", message: ends.find((end) => end.exitCode === 0 && end.message)?.message ?? "" };
    }
    const [failure, end] = [held("Failed"), ends.find((it) => it.exitCode !== 0)];
    if (!failure) return { state: "unfinished", message: "" };
    if (!end) return { state: "failed", message: failure.message ?? failure.reason ?? "no reason given" };
    const cause = end.message?.trim() ? `: ${end.message.trim()}` : ` (${end.reason ?? "Error"})`;
    return { state: "failed", message: `exit code ${end.exitCode}${cause}` };
  }
}

/** What Ray says. */
export class Ray {
  /** `notFound` means that Ray answers and has never shown the job, and `lost` that the job is beyond recovery. */
  readonly job: "notAsked" | "unreachable" | "notFound" | "lost" | "found";
  /** While the job is `found`. */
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
    const { found } = job;
    this.job = variantOf(job);
    this.record = found && { message: "", ...found, startedAt: time(found.startedAt), endedAt: time(found.endedAt) };
    this.unreachableSince = time(job.unreachable);
    this.session = session;
    this.seenAt = time(seenAt);
    this.submit = variantOf(submit);
    this.rejection = submit.rejected;
  }

  /** Ray's record of the job, if it has ended. */
  get result(): JobRecord | undefined {
    return this.record?.status === "PENDING" || this.record?.status === "RUNNING" ? undefined : this.record;
  }

  /** Whether Ray has the job, or had it. */
  get hasSeenJob(): boolean {
    return this.job === "found" || this.job === "lost";
  }
}

/** Everything that a mode may know about one RayJob, at one moment. */
export class Snapshot {
  /** A guest has no other clock. */
  readonly now: number;
  /** The SubmissionMode's `config`. */
  readonly config: Document;
  /** What the last plan saved. It may be empty in any phase, and the job's author can edit it. */
  readonly state: string;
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
    this.now = new Date(given.now).getTime();
    this.config = given.config ?? {};
    this.state = given.state ?? "";
    this.job = given.job;
    this.attempt = {
      ...given.attempt,
      startedAt: time(startedAt),
      ending: ending && { cause: ending.cause, since: time(ending.since) },
    };
    this.cluster = new Cluster(given.cluster);
    this.access = { port: 0, env: [], envFrom: [], volumes: [], volumeMounts: [], shell: [], ...given.access };
    this.objects = (given.objects ?? []).map((it: Document) => new ObservedObject(it));
    this.ray = new Ray(given.ray);
    this.extensions = given.extensions ?? {};
    this.#request = given.request;
  }

  /** The submission that the RayJob describes, ready to be edited. */
  request(): Request {
    return new Request(clone(this.#request));
  }

  /** One of the RayJob's annotations. They are how it passes parameters to a guest. */
  annotation(key: string): string | undefined {
    return at(this.job, `/metadata/annotations/${escape(key)}`);
  }

  /** The object of that kind and name, if this attempt has planned or owns one. */
  object(kind: string, name: string): ObservedObject | undefined {
    return this.objects.find((it) => it.kind.kind === kind && it.name === name);
  }

  /** The job's name, a dash and `role`, as the name of a batch Job. A long name is cut to fit, and gets a hash. */
  childName(role: string): string {
    const job: string = this.job.metadata?.name ?? "";
    const room = LONGEST_NAME - 1 - role.length;
    if (job.length <= room) return `${job}-${role}`;
    // FNV-1a, as in the other SDKs, so that a mode can be ported under running jobs.
    const hash = [...job].reduce((sum, char) => Math.imul(sum ^ char.charCodeAt(0), 0x01000193) >>> 0, 0x811c9dc5);
    const kept = job.slice(0, Math.max(room - 9, 0)).replace(/[.-]+$/, "");
    return `${kept}-${hash.toString(16).padStart(8, "0")}-${role}`;
  }

  /** Whether the host has a capability, for a mode that can do without it. */
  hostHas(capability: string): boolean {
    return this.extensions.capabilities?.includes(capability) ?? false;
  }
}

function variantOf<Name extends string>(given: string | Document): Name {
  return (typeof given === "string" ? given : Object.keys(given)[0]) as Name;
}

function time(given: string | number | undefined): number | undefined {
  return given === undefined ? undefined : new Date(given).getTime();
}
