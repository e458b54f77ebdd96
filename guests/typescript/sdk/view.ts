/** What a supervisor is shown. The host leaves out a key that would be empty, and later hosts may add keys. */

import { type Activity, toActivity } from "./activity.js";
import { type Document, at, escape } from "./document.js";
import type { FailedAttempt, Pod, RetriedAttempt, RetryKind } from "./history.js";
import { podsOf, retriedAttempts, toFailedAttempt } from "./history.js";
import { type CallResult, callResults } from "./requests.js";
import { type JobStatus, ObservedObject } from "./snapshot.js";

/** A job's attempt. Until it starts, it has only its number. */
export interface AttemptView {
  number: number;
  startedAt?: number;
  clusterName: string;
  jobId: string;
}

/** An answer to the question whether and how a failed attempt is retried. */
export interface RetryChoice {
  kind: RetryKind;
  /** How long after the failure the next attempt may start, at most a day. */
  delaySeconds: number;
  /** A JSON Patch to the view's `cluster`. */
  patch: Document[];
  message: string;
}

/** An attempt that has just failed, and whose retry is being decided. */
export interface Failure extends FailedAttempt {
  /** The answer so far: the mode's, or that of the last supervisor that gave one. */
  retry: RetryChoice;
  /** How many counted retries `backoffLimit` still allows. */
  retriesLeft: number;
  /** Whether no answer can change the result, as after `activeDeadlineSeconds`. */
  final: boolean;
}

/** How a job has ended. */
export interface Result {
  reason: string;
  /** It is empty for a job that is complete. */
  cause: string;
  message: string;
  jobStatus?: JobStatus;
  endedAt?: number;
}

/** What a supervisor before this one has chosen in this round. */
export interface EarlierChoice {
  policy: string;
  hold?: string;
  end?: { cause: string; message: string };
  retry?: RetryChoice;
  cluster?: "suspend" | "delete";
}

/** One RayJob, RayCluster or RayService, at one moment. A short phase can pass unseen. */
export class View {
  /** The time. A guest has no other clock. */
  readonly now: number;
  /** The workload, without its status. */
  readonly resource: Document;
  /** For a job, `Pending` or its `jobDeploymentStatus`. For any other workload, `Pending`, `Ready` or `Suspended`. */
  readonly phase: string;
  readonly deleting: boolean;
  readonly attempt?: AttemptView;
  /** The last 32 attempts that failed and were retried, oldest first. */
  readonly attempts: RetriedAttempt[];
  /** This is set in the one call that decides a retry. */
  readonly failure?: Failure;
  /** This is set for a job that is `Complete`, `Failed` or `ValidationFailed`. */
  readonly result?: Result;
  /** The workload's status, if the policy reads `status`. */
  readonly status?: Document;
  /** An object with the RayCluster's `spec`, if the policy reads `cluster`. */
  readonly cluster?: Document;
  /** The cluster's Pods, if the policy reads `pods`. */
  readonly pods: Pod[];
  /** What Ray last said, if the policy reads any part of that. */
  readonly activity?: Activity;
  /** Each object that this policy has asked for or has had. */
  readonly objects: ObservedObject[];
  /** This policy's calls, by key. */
  readonly calls: Record<string, CallResult>;
  /** What this policy has saved, by key. */
  readonly state: Document;
  /** The outputs of all the workload's guests. */
  readonly outputs: Record<string, string>;
  readonly earlier: EarlierChoice[];

  /** `given` is the view as the host writes it. It needs only `now`, so a test can make one of a few keys. */
  constructor(readonly given: Document) {
    this.now = given.now;
    this.resource = given.resource ?? {};
    this.phase = given.phase ?? "";
    this.deleting = given.deleting ?? false;
    this.attempt = given.attempt && { number: 0, clusterName: "", jobId: "", ...given.attempt };
    this.attempts = retriedAttempts(given);
    this.failure = given.failure && toFailure(given.failure);
    this.result = given.result && { reason: "", cause: "", message: "", ...given.result };
    this.status = given.status;
    this.cluster = given.cluster;
    this.pods = podsOf(given);
    this.activity = given.activity && toActivity(given.activity);
    this.objects = (given.objects ?? []).map(toObject);
    this.calls = callResults(given);
    this.state = given.state ?? {};
    this.outputs = given.outputs ?? {};
    this.earlier = (given.earlier ?? []).map(toEarlierChoice);
  }

  /** Returns one of the workload's annotations. They are how it passes parameters to a guest. */
  annotation(key: string): string | undefined {
    return at(this.resource, `/metadata/annotations/${escape(key)}`);
  }

  /** Returns one of the workload's labels. */
  label(key: string): string | undefined {
    return at(this.resource, `/metadata/labels/${escape(key)}`);
  }

  /** Returns the object of that kind and name, if this policy has asked for one or has had one. */
  object(kind: string, name: string): ObservedObject | undefined {
    return this.objects.find((object) => object.kind.kind === kind && object.name === name);
  }
}

function toRetryChoice(given: Document): RetryChoice {
  return { kind: "counted", delaySeconds: 0, patch: [], message: "", ...given };
}

function toFailure(given: Document): Failure {
  return toFailedAttempt({ retriesLeft: 0, final: false, ...given, retry: toRetryChoice(given.retry) });
}

/** Respells an object's state as a snapshot has it. */
function toObject({ apiVersion, kind, name, state, object, error }: Document): ObservedObject {
  const variants: Document = { live: { live: { object } }, refused: { refused: error } };
  return new ObservedObject({ kind: { apiVersion, kind }, name, state: variants[state] ?? state });
}

function toEarlierChoice({ policy = "", hold, end, retry, cluster }: Document): EarlierChoice {
  return {
    policy,
    hold,
    end: end && { cause: "", message: "", ...end },
    retry: retry && toRetryChoice(retry),
    cluster,
  };
}
