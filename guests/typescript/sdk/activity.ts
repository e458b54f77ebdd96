/** What Ray says is going on in a cluster. */

import type { Document } from "./document.js";

/** Amounts of Ray's resources, such as `CPU` and `GPU`, by name. */
export type RayResources = Record<string, number>;

/** A part is absent if the policy does not read it, or if Ray did not give it. That means unknown, never idle. */
export interface Activity {
  askedAt: number;
  /** Why a part is missing. */
  error?: string;
  /** The driver's log. */
  log?: { bytes: number; grewAt: number };
  /** Ray's tasks. For a job, only its own count. */
  tasks?: { byState: Record<string, number>; changedAt: number };
  /** What Ray's drivers, tasks and actors are using. */
  cpu?: { usedCores: number };
  /** What Ray has been asked for and has not placed, and the total resources of each node. */
  demands?: { unmet: { resources: RayResources; count: number }[]; nodes: RayResources[] };
  /** The cluster's drivers and submitted jobs. */
  drivers?: { running: number; lastEndedAt?: number };
  /** The names of Serve's applications. */
  applications?: string[];
}

export function toActivity(given: Document): Activity {
  const { askedAt = 0, error, log, tasks, cpu, demands, drivers, applications } = given;
  return {
    askedAt,
    error,
    log: log && { bytes: 0, grewAt: 0, ...log },
    tasks: tasks && { byState: {}, changedAt: 0, ...tasks },
    cpu: cpu && { usedCores: 0, ...cpu },
    demands: demands && toDemands(demands),
    drivers: drivers && { running: 0, ...drivers },
    applications,
  };
}

function toDemands({ unmet = [], nodes = [] }: Document): Activity["demands"] {
  return { unmet: unmet.map((demand: Document) => ({ resources: {}, count: 0, ...demand })), nodes };
}
