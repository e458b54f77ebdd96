/** Defaults: what every Pod and every job gets, unless it has its own. */

import type { Document, Patch, PodSet, Subject, ValueOf } from "./sdk/index.js";
import { Policy, Violation, escape, setting } from "./sdk/index.js";

const DEADLINE = "/owner/spec/activeDeadlineSeconds";
const SHUTDOWN = "/owner/spec/shutdownAfterJobFinishes";
const TTL = "/owner/spec/ttlSecondsAfterFinished";

const strings = setting.optional(setting.map(setting.string), {});
// The host checks each item as part of the Pod.
const items = setting.optional(setting.list(setting.document), []);
const Config = setting.object({
  labels: strings,
  annotations: strings,
  nodeSelector: strings,
  env: items,
  tolerations: items,
  volumes: items,
  volumeMounts: items,
  activeDeadlineSeconds: setting.optional(setting.integer),
  ttlSecondsAfterFinished: setting.optional(setting.integer),
});
type Config = ValueOf<typeof Config>;

function* checkConfig(config: Config) {
  yield* requireKey("env", config.env, "name");
  for (const [index, { value }] of config.env.entries()) {
    if (value != null && typeof value !== "string") {
      yield new Violation(`config.env[${index}].value`, "must be a string; put it in quotes");
    }
  }

  yield* requireKey("volumes", config.volumes, "name");
  for (const [index, mount] of config.volumeMounts.entries()) {
    if (!config.volumes.some((volume) => volume.name === mount.name)) {
      yield new Violation(`config.volumeMounts[${index}].name`, "must be the name of one of config.volumes");
    }
  }
  yield* requireKey("volumeMounts", config.volumeMounts, "mountPath");
}

/** Checks that each item of one of the config's lists has some text under `key`. */
function* requireKey(listName: string, list: Document[], key: string) {
  for (const [index, item] of list.entries()) {
    if (typeof item[key] !== "string" || item[key] === "") {
      yield new Violation(`config.${listName}[${index}].${key}`, "is needed");
    }
  }
}

function mutate(subject: Subject, config: Config, patch: Patch): void {
  for (const variable of config.env) {
    patch.defaultEnv(variable);
  }
  for (const pods of subject.pods) {
    mutateTemplate(pods, config, patch);
  }
  if (subject.isJob) {
    mutateJob(config, patch);
  }
}

function mutateTemplate(pods: PodSet, config: Config, patch: Patch): void {
  const maps = {
    "metadata/labels": config.labels,
    "metadata/annotations": config.annotations,
    "spec/nodeSelector": config.nodeSelector,
  };
  for (const [field, entries] of Object.entries(maps)) {
    for (const [key, value] of Object.entries(entries)) {
      patch.setDefault(`${pods.pointer}/${field}/${escape(key)}`, value);
    }
  }
  for (const toleration of config.tolerations) {
    patch.pushDefault(`${pods.pointer}/spec/tolerations`, toleration, ["key", "effect"]);
  }
  for (const volume of config.volumes) {
    patch.pushDefault(`${pods.pointer}/spec/volumes`, volume);
  }
  for (const container of pods.containers) {
    // A container that the operator adds has no pointer, and so cannot be changed.
    if (container.init || !container.pointer) continue;
    for (const mount of config.volumeMounts) {
      patch.pushDefault(`${container.pointer}/volumeMounts`, mount, ["mountPath"]);
    }
  }
}

function mutateJob(config: Config, patch: Patch): void {
  if (config.activeDeadlineSeconds) {
    patch.setDefault(DEADLINE, config.activeDeadlineSeconds);
  }
  // The API server fills in a TTL of 0, so that counts as unset. Only a job that shuts its cluster down can have one.
  if (config.ttlSecondsAfterFinished && patch.get(SHUTDOWN) && !patch.get(TTL)) {
    patch.set(TTL, config.ttlSecondsAfterFinished);
  }
}

export default new Policy({ name: "Defaults", version: "0.1.0", config: Config, checkConfig, mutate });
