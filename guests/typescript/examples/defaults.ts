/** Defaults: what every Pod and every job gets, unless it has its own. */

import { type Document, type Patch, type PodSet, Policy, type ValueOf, Violation, escape, setting } from "./sdk/index.js";

const strings = setting.optional(setting.map(setting.string), {});
// The host checks each as part of the Pod.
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
  const isName = (value: unknown) => typeof value === "string" && value !== "";
  const isText = (value: unknown) => value == null || typeof value === "string";
  const isVolume = (name: unknown) => config.volumes.some((volume) => volume.name === name);
  const rules = [
    ["env", "name", isName, "is needed"],
    ["env", "value", isText, "must be a string; put it in quotes"],
    ["volumes", "name", isName, "is needed"],
    ["volumeMounts", "name", isVolume, "must be the name of one of config.volumes"],
    ["volumeMounts", "mountPath", isName, "is needed"],
  ] as const;
  for (const [list, key, holds, message] of rules) {
    for (const [index, item] of config[list].entries()) {
      if (!holds(item[key])) yield new Violation(`config.${list}[${index}].${key}`, message);
    }
  }
}

function mutateTemplate({ pointer: template, containers }: PodSet, config: Config, patch: Patch): void {
  const { labels, annotations, nodeSelector } = config;
  const maps = { "metadata/labels": labels, "metadata/annotations": annotations, "spec/nodeSelector": nodeSelector };
  for (const [field, map] of Object.entries(maps)) {
    for (const [key, value] of Object.entries(map)) patch.setDefault(`${template}/${field}/${escape(key)}`, value);
  }
  const extend = (list: string, additions: Document[], keys: string[]) =>
    additions.forEach((item) => patch.pushDefault(list, item, keys));
  extend(`${template}/spec/tolerations`, config.tolerations, ["key", "effect"]);
  extend(`${template}/spec/volumes`, config.volumes, ["name"]);
  for (const { pointer, init } of containers) {
    if (pointer && !init) extend(`${pointer}/volumeMounts`, config.volumeMounts, ["mountPath"]);
  }
}

function mutateJob({ activeDeadlineSeconds, ttlSecondsAfterFinished }: Config, patch: Patch): void {
  if (activeDeadlineSeconds) patch.setDefault("/owner/spec/activeDeadlineSeconds", activeDeadlineSeconds);
  // The API server fills in a TTL of 0, so that counts as unset. Only a job that shuts its cluster down can have one.
  const ttl = "/owner/spec/ttlSecondsAfterFinished";
  if (ttlSecondsAfterFinished && patch.get("/owner/spec/shutdownAfterJobFinishes") && !patch.get(ttl)) {
    patch.set(ttl, ttlSecondsAfterFinished);
  }
}

export default new Policy({
  name: "Defaults",
  version: "0.1.0",
  config: Config,
  checkConfig,
  mutate(subject, config, patch) {
    for (const variable of config.env) patch.defaultEnv(variable);
    for (const pods of subject.pods) mutateTemplate(pods, config, patch);
    if (subject.isJob) mutateJob(config, patch);
  },
});
