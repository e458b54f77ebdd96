/** What a policy is shown. */

import { type Document, at, clone, escape } from "./document.js";
import { Quantity } from "./quantity.js";
import { type Lookup, foundIn } from "./requests.js";

/** One of a Pod's containers. */
export interface Container {
  name: string;
  image: string;
  init: boolean;
  /** Its path, for a violation. */
  field: string;
  /** Its JSON Pointer, for a `Patch`. One that the operator adds, such as the autoscaler, has none. */
  pointer?: string;
}

/** The Pods that one template leads to. */
export interface PodSet {
  role: "head" | "worker" | "other";
  /** The group's name, or the object's kind. It is `submitter` for a Pod that its mode has yet to plan. */
  name: string;
  /** Its path, for a violation. */
  field: string;
  /** Its template's JSON Pointer, for `Subject.at` and a `Patch`. */
  pointer: string;
  /** How many Pods it can grow to. */
  maxCount: number;
  /** What one Pod holds: the larger of each request and limit. */
  resources: Record<string, Quantity>;
  /** Its containers, with the init containers and those that the operator adds. */
  containers: Container[];
  /** The volumes that are images. */
  imageVolumes: { image: string; field: string }[];
}

/** Sums over a workload at its largest. */
export interface Totals {
  /** The number of worker Pods. */
  workers: number;
  resources: Record<string, Quantity>;
  /** Returns how much of a resource, such as `nvidia.com/gpu`, the workload can hold. */
  of(resource: string): number;
}

/** A Ray workload, as it would run. `policy.wit` says when a policy sees which parts. */
export class Subject {
  /** The RayJob, RayCluster or RayClusterPool that a user wrote, without the cluster's spec. */
  readonly owner: Document;
  /** The namespace's `name`, `labels` and `annotations`. */
  readonly namespace: Document;
  /** The RayCluster, unless the job selects an existing one. */
  readonly cluster?: Document;
  /** The Pod templates beside the cluster, such as the submitter's. */
  readonly templates: Document[];
  /** The body for Ray's `POST /api/jobs/`. */
  readonly request?: Document;
  /** The head, each worker group and each of `templates`. */
  readonly pods: PodSet[];
  readonly totals: Totals;
  /** What later hosts add. */
  readonly extensions: Document;

  constructor(parts: Document) {
    this.owner = parts.owner;
    this.namespace = parts.namespace;
    this.cluster = parts.cluster ?? undefined;
    this.templates = parts.templates;
    this.request = parts.request ?? undefined;
    this.pods = parts.pods.map(toPodSet);
    this.totals = toTotals(parts.totals);
    this.extensions = parts.extensions;
  }

  /** Returns a copy of the value at a JSON Pointer that begins with a part, such as `/cluster/spec/rayVersion`. */
  at(pointer: string): any {
    return clone(at(partsOf(this), pointer));
  }

  /** Returns, in `validate`, the objects that one of the policy's `validationLookups` has found. */
  found(lookup: Lookup): Document[] {
    const objects = foundIn(this.extensions ?? {}, lookup);
    if (!objects) {
      const rule = "only `validate` has lookups, those of `validationLookups`";
      throw new RangeError(`${JSON.stringify(lookup)} was not made: ${rule}`);
    }
    return objects;
  }

  /** Whether the owner is a RayJob. */
  get isJob(): boolean {
    return this.owner.kind === "RayJob";
  }

  /** Returns one of the owner's labels. */
  label(key: string): string | undefined {
    return at(this.owner, `/metadata/labels/${escape(key)}`);
  }

  /** Returns the containers of all Pods. */
  containers(): Container[] {
    return this.pods.flatMap((pods) => pods.containers);
  }
}

/** Returns the parts that a JSON Pointer can name. */
export function partsOf({ owner, namespace, cluster, templates, request }: Subject): Document {
  return { owner, namespace, cluster, templates, request };
}

function toPodSet(given: any): PodSet {
  return { ...given, resources: toQuantities(given.resources), containers: given.containers.map(toContainer) };
}

function toContainer(given: any): Container {
  return { ...given, pointer: given.pointer ?? undefined };
}

function toTotals(given: any): Totals {
  const resources = toQuantities(given.resources);
  return { ...given, resources, of: (resource) => resources[resource]?.value ?? 0 };
}

function toQuantities(amounts: Record<string, string>): Record<string, Quantity> {
  const entries = Object.entries(amounts).map(([resource, amount]) => [resource, new Quantity(amount)]);
  return Object.fromEntries(entries);
}
