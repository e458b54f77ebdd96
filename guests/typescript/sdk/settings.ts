/** The built-in modes' settings: keys of the mode's config, which the annotation `rayprism.dev/<key>` overrides. */

import type { Document } from "./document.js";
import type { Snapshot } from "./snapshot.js";
import { Violation } from "./violation.js";

const PREFIX = "rayprism.dev/";
// The first of each is its default.
const CHOICES = {
  onSubmitterExit: ["AskRay", "Fail"],
  entrypointShell: ["Ray", "Submitter"],
  retryOn: ["NewCluster", "SameCluster"],
  sidecarMounts: ["Head", "None"],
  startWhen: ["AllWorkers", "MinWorkers", "Head"],
} as const;
type Choices = typeof CHOICES;

/** The value of a setting, for this job. */
export function chosen<Key extends keyof Choices>(snapshot: Snapshot, key: Key): Choices[Key][number] {
  const value = snapshot.annotation(PREFIX + key) ?? snapshot.config[key];
  return CHOICES[key].find((choice) => choice === value) ?? CHOICES[key][0];
}

/** A violation for each setting that has an unknown value, in the job or in the config. */
export function validate(job: Document, config: Document): Violation[] {
  const annotation = (key: string) => job.metadata?.annotations?.[PREFIX + key];
  const inText = (value: unknown) => (/^\+?\d+$/.test(String(value)) ? Number(value) : value);
  // The host acts on failFastSeconds, in every mode, and checks its annotation itself.
  return [
    ...check(`metadata.annotations.${PREFIX}`, annotation, ["waitForJobIdSeconds"], inText),
    ...check("config.", (key) => config[key], ["waitForJobIdSeconds", "failFastSeconds"]),
  ];
}

function* check(prefix: string, get: (key: string) => any, durations: string[], read = (value: any) => value) {
  const wrong = (key: string, expected: string) =>
    new Violation(prefix + key, `must be ${expected}, not ${JSON.stringify(get(key))}`);
  for (const [key, choices] of Object.entries<readonly string[]>(CHOICES)) {
    if (get(key) == null || choices.includes(get(key))) continue;
    yield wrong(key, `${choices.slice(0, -1).join(", ")} or ${choices.at(-1)}`);
  }
  for (const key of durations.filter((it) => get(it) != null)) {
    const seconds = read(get(key));
    if (!Number.isInteger(seconds) || seconds < 1 || seconds >= 2 ** 32) {
      yield wrong(key, "a positive number of seconds");
    }
  }
}
