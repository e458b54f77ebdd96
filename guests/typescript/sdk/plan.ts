/** What a mode answers. */

import { type Document, escape } from "./document.js";
import { JsonPatch } from "./json-patch.js";
import type { Request } from "./request.js";
import { addRequest, setKey, setOutput } from "./requests.js";
import type { JobStatus, Phase, Snapshot } from "./snapshot.js";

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

/** How an object is kept. */
export interface ObjectOptions {
  /** Whether it outlives the attempt. */
  lasting?: boolean;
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
  /** What the next snapshot will have as its `state`. To add to another mode's plan, use `remember`. */
  state = "";
  /** Changes to the snapshot's `remembered`. With `state`, that may take 1 KiB. */
  remembered: Document = {};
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
  createOnce(object: Document, options: ObjectOptions = {}): this {
    return want(this, { policy: "createOnce", object }, options);
  }

  /** Keeps an object in this form. */
  apply(object: Document, options: ObjectOptions = {}): this {
    return want(this, { policy: "apply", object }, options);
  }

  /** Removes one of this job's objects. */
  delete(apiVersion: string, kind: string, name: string): this {
    this.objects.push({ policy: "delete", object: { apiVersion, kind, metadata: { name } } });
    return this;
  }

  /**
   * Returns an editor for the cluster that will be created, which sees what the plan has patched so far.
   * It adds a list or a map only if that is still missing, so several helpers can each add a volume.
   */
  editCluster(snapshot: Snapshot): JsonPatch {
    return new JsonPatch(snapshot.cluster.desired, this.clusterPatch);
  }

  /**
   * Sets the value at a JSON Pointer in the cluster that will be created. A last step of `-` appends to a list.
   * To add to a list or a map that may be missing, use `editCluster`: setting the whole of it would drop what an
   * earlier patch has put there.
   */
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

  /** Sets one key of `snapshot.remembered` for the rest of this attempt. `null` removes it, and other keys stay. */
  remember(key: string, value: unknown): this {
    setKey(this, "remembered", key, value);
    return this;
  }

  /** Sets one key of `snapshot.lastingState` for as long as the job lasts. `null` removes it, and other keys stay. */
  save(key: string, value: unknown): this {
    setKey(this.extensions, "lastingState", key, value);
    return this;
  }

  /** Sets one of the job's `status.outputs`. `null` removes it, and other outputs stay. */
  output(key: string, value: string | null): this {
    setOutput(this.extensions, key, value);
    return this;
  }
}

function want<P extends Plan>(plan: P, planned: PlannedObject, { lasting }: ObjectOptions): P {
  plan.objects.push(planned);
  if (lasting) {
    const { apiVersion, kind, metadata } = planned.object;
    addRequest(plan.extensions, "lastingObjects", { apiVersion, kind, name: metadata?.name });
  }
  return plan;
}
