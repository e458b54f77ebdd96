/** What both a mode and a supervisor are told of earlier attempts and of Pods. */

import type { Document } from "./document.js";

/** `counted` retries if `backoffLimit` allows, `free` retries without counting, and `none` fails the job. */
export type RetryKind = "counted" | "free" | "none";

/** An attempt that has failed. */
export interface FailedAttempt {
  number: number;
  /** As in the job's status. */
  reason: string;
  /** A kind of cause, or the word that a supervisor gave when it ended the attempt. */
  cause: string;
  message: string;
  exitCode?: number;
  endedAt?: number;
}

/** An attempt that has failed and was retried. Only the last three have their message. */
export interface RetriedAttempt extends FailedAttempt {
  retry: RetryKind;
}

/** How a Pod, or Ray's container in it, has ended. */
export interface PodEnd {
  /** Such as `EvictionByEvictionAPI` or `OOMKilled`. */
  reason: string;
  message: string;
  exitCode?: number;
  at?: number;
  /** Whether Kubernetes took the Pod away. */
  disrupted: boolean;
}

/** One of the cluster's Pods, or one that it has lately had. */
export interface Pod {
  name: string;
  role: "head" | "worker";
  group: string;
  node: string;
  phase: string;
  ready: boolean;
  restarts: number;
  deleted: boolean;
  ended?: PodEnd;
}

export function toFailedAttempt<Attempt extends FailedAttempt>(given: Document): Attempt {
  return { number: 0, reason: "", cause: "", message: "", ...given } as Attempt;
}

/** Reads the earlier attempts of a view, or of a snapshot's extensions. */
export function retriedAttempts(shown: Document): RetriedAttempt[] {
  return (shown.attempts ?? []).map(toFailedAttempt);
}

/** Reads the Pods of a view, or of a snapshot's extensions. */
export function podsOf(shown: Document): Pod[] {
  return (shown.pods ?? []).map(toPod);
}

function toPod(given: any): Pod {
  const ended = given.ended && { reason: "", message: "", disrupted: false, ...given.ended };
  return { name: "", group: "", node: "", phase: "", ready: false, restarts: 0, deleted: false, ...given, ended };
}
