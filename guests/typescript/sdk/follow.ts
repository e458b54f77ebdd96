/** Judging an attempt by what Ray says. */

import { type Status, failed } from "./plan.js";
import { chosen } from "./settings.js";
import type { Snapshot } from "./snapshot.js";

/** Returns the status by what Ray says, or `undefined` while Ray has not seen the job. */
export function byRay(snapshot: Snapshot): Status | undefined {
  const { job, record, result } = snapshot.ray;
  if (!record) return job === "lost" ? lost() : undefined;
  if (!result) return { phase: "Running" };
  if (result.status !== "FAILED") return { phase: "Complete" };
  const keepsCluster = snapshot.cluster.isSelected || chosen(snapshot, "retryOn") === "SameCluster";
  return { ...failed("AppFailed"), retry: keepsCluster ? "sameCluster" : "newCluster" };
}

/** Returns the status of an attempt whose job went down with its head. */
export function lost(): Status {
  const message = "The job was lost: its head or its cluster is gone, or Ray no longer knows it.";
  return { ...failed("AppFailed", message), jobStatus: "FAILED" };
}

/** Whether the cluster has as much as the job's `startWhen` asks for. */
export function mayStart(snapshot: Snapshot): boolean {
  const { cluster, attempt, extensions } = snapshot;
  if (cluster.ready) return true;
  // A start is not taken back, just as a cluster stays ready whatever becomes of its Pods.
  const isPastStart = attempt.phase === "Waiting" || attempt.phase === "Running";
  const hasStarted = isPastStart && Boolean(cluster.live);
  // The host reports progress only once the head is ready.
  const progress = extensions.clusterProgress;
  switch (chosen(snapshot, "startWhen")) {
    case "AllWorkers":
      return false;
    case "MinWorkers":
      return hasStarted || Boolean(progress?.hasMinWorkers);
    case "Head":
      return hasStarted || Boolean(progress);
  }
}
