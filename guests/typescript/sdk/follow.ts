/** Judging an attempt by what Ray says. */

import { type Status, failed } from "./plan.js";
import { chosen } from "./settings.js";
import type { Snapshot } from "./snapshot.js";

/** The status by what Ray says, or `undefined` while Ray has not seen the job. */
export function byRay(snapshot: Snapshot): Status | undefined {
  const { job, record, result } = snapshot.ray;
  if (!record) return job === "lost" ? lost() : undefined;
  if (result?.status !== "FAILED") return { phase: result ? "Complete" : "Running" };
  const reuses = snapshot.cluster.isSelected || chosen(snapshot, "retryOn") === "SameCluster";
  return { ...failed("AppFailed"), retry: reuses ? "sameCluster" : "newCluster" };
}

/** The status of an attempt whose job went down with its head. */
export function lost(): Status {
  const message = "The job was lost: its head or its cluster is gone, or Ray no longer knows it.";
  return { ...failed("AppFailed", message), jobStatus: "FAILED" };
}

/** Whether the cluster has as much as the job's `startWhen` asks for. */
export function mayStart(snapshot: Snapshot): boolean {
  const { cluster, attempt, extensions } = snapshot;
  const startWhen = chosen(snapshot, "startWhen");
  if (cluster.ready || startWhen === "AllWorkers") return cluster.ready;
  // As a cluster stays ready, whatever becomes of its Pods.
  if (cluster.live && (attempt.phase === "Waiting" || attempt.phase === "Running")) return true;
  return Boolean(startWhen === "Head" ? extensions.clusterProgress : extensions.clusterProgress?.hasMinWorkers);
}
