/** What a mode answers. */

import { type Document, escape } from "./document.js";
import type { Request } from "./request.js";
import type { JobStatus, Phase } from "./snapshot.js";

/**
 * Why an attempt failed: `AppFailed` if the job ran or may have run, and `SubmissionFailed` if Ray never had it.
 * Other tools switch on these, so a mode cannot add its own.
 */
export type Reason = "AppFailed" | "SubmissionFailed";
/** How a failed attempt may be repeated, while `backoffLimit` allows. */
export type Retry = "never" | "newCluster" | "sameCluster";

/** Where the attempt stands. */
export interface Status {
  phase: Phase;
  /** Without one, the host reports Ray's message, or what holds the cluster up. */
  message?: string;
  reason?: Reason;
  /** Reported in place of Ray's. */
  jobStatus?: JobStatus;
  retry?: Retry;
}

/** Fails the attempt. The job is retried on a new cluster while `backoffLimit` allows. */
export function failed(reason: Reason, message?: string): Status {
  return { phase: "Failed", reason, message, retry: "newCluster" };
}

/** An object in a plan. The host sets its namespace, its owner and its own labels. */
export interface PlannedObject {
  policy: "createOnce" | "apply" | "delete";
  object: Document;
}

/** An event for the RayJob, which is recorded when a plan first holds it. */
export interface Event {
  /** One word in UpperCamelCase. */
  reason: string;
  message: string;
  warning?: boolean;
}

/** Any of a plan's fields, without its methods. */
type Fields = { [Key in keyof Plan as Plan[Key] extends Function ? never : Key]?: Plan[Key] };

/** What should be so. It is desired state: returning the same plan again does nothing more. */
export class Plan {
  /** Whether the cluster is not to be created yet. A cluster that exists stays. */
  holdCluster = false;
  /** A JSON Patch to the spec, labels and annotations of the cluster that will be created. */
  clusterPatch: Document[] = [];
  /** A template for each Pod that will run beside the cluster, so that a gang scheduler can count it. */
  laterPods: Document[] = [];
  /** Objects to create, keep or delete. One that is left out of a later plan stays. */
  objects: PlannedObject[] = [];
  /** What the host submits to Ray. It does so at most once in an attempt. */
  submit?: Request;
  events: Event[] = [];
  /** What the next snapshot will have as its `state`, at most 1 KiB. */
  state = "";
  /** When to be called again even if nothing else has changed. */
  wakeAt?: number;
  /** Whether to keep the cluster of an attempt that is ending, for at most the mode's grace period. */
  holdTeardown = false;
  /** What only newer hosts know, such as `headRunsOnce`. Name each in the mode's `requires`, or ask `hostHas`. */
  extensions: Document = {};

  /** With no `fields`, it creates the cluster as the job describes it, and nothing else. */
  constructor(
    public status: Status,
    fields: Fields = {},
  ) {
    // The type allows `undefined`, which must not take the place of a default.
    const given = Object.entries(fields).filter(([, value]) => value !== undefined);
    Object.assign(this, Object.fromEntries(given));
  }

  /** Creates nothing yet. */
  static hold(status: Status): Plan {
    return new Plan(status, { holdCluster: true });
  }

  /** Creates an object at most once in this attempt. */
  createOnce(object: Document): this {
    this.objects.push({ policy: "createOnce", object });
    return this;
  }

  /** Keeps an object in this form. */
  apply(object: Document): this {
    this.objects.push({ policy: "apply", object });
    return this;
  }

  /** Removes one of this job's objects. */
  delete(apiVersion: string, kind: string, name: string): this {
    this.objects.push({ policy: "delete", object: { apiVersion, kind, metadata: { name } } });
    return this;
  }

  /** Sets the value at a JSON Pointer in the cluster that will be created. A last step of `-` appends to a list. */
  patchCluster(pointer: string, value: unknown): this {
    this.clusterPatch.push({ op: "add", path: pointer, value });
    return this;
  }

  /** Sets an annotation on the cluster that will be created. */
  annotateCluster(key: string, value: string): this {
    return this.patchCluster(`/metadata/annotations/${escape(key)}`, value);
  }

  /** Records a warning on the RayJob. `reason` is one word in UpperCamelCase. */
  warn(reason: string, message: string): this {
    this.events.push({ reason, message, warning: true });
    return this;
  }
}
