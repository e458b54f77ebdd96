/** The built-in modes' settings: keys of the mode's config, which the annotation `rayprism.dev/<key>` overrides. */

import type { Document } from "./document.js";
import type { Snapshot } from "./snapshot.js";
import { Violation } from "./violation.js";

const PREFIX = "rayprism.dev/";
// The values that each setting may have. The first is its default.
const CHOICES = {
  onSubmitterExit: ["AskRay", "Fail"],
  entrypointShell: ["Ray", "Submitter"],
  retryOn: ["NewCluster", "SameCluster"],
  sidecarMounts: ["Head", "None"],
  startWhen: ["AllWorkers", "MinWorkers", "Head"],
} as const;
type Choices = typeof CHOICES;
// The Rust SDK reads seconds into 32 bits, and both must accept the same.
const MAX_SECONDS = 2 ** 32 - 1;

/** Returns the value of a setting, for this job. */
export function chosen<Key extends keyof Choices>(snapshot: Snapshot, key: Key): Choices[Key][number] {
  const value = snapshot.annotation(PREFIX + key) ?? snapshot.config[key];
  return CHOICES[key].find((choice) => choice === value) ?? CHOICES[key][0];
}

/** Returns a violation for each setting that has an unknown value, in the job or in the config. */
export function validate(job: Document, config: Document): Violation[] {
  return [...validateAnnotations(job.metadata?.annotations ?? {}), ...validateConfig(config)];
}

function* validateAnnotations(annotations: Document): Generator<Violation> {
  const path = `metadata.annotations.${PREFIX}`;
  for (const [key, choices] of Object.entries(CHOICES)) {
    yield* checkChoice(path + key, annotations[PREFIX + key], choices);
  }
  // The host acts on failFastSeconds in every mode, and checks its annotation itself.
  const wait = annotations[`${PREFIX}waitForJobIdSeconds`];
  if (wait != null && !isSecondsInText(wait)) {
    yield wrong(`${path}waitForJobIdSeconds`, "a positive number of seconds", wait);
  }
}

function* validateConfig(config: Document): Generator<Violation> {
  for (const [key, choices] of Object.entries(CHOICES)) {
    yield* checkChoice(`config.${key}`, config[key], choices);
  }
  for (const key of ["waitForJobIdSeconds", "failFastSeconds"]) {
    if (config[key] != null && !isSeconds(config[key])) {
      yield wrong(`config.${key}`, "a positive number of seconds", config[key]);
    }
  }
}

function* checkChoice(field: string, value: any, choices: readonly string[]): Generator<Violation> {
  if (value != null && !choices.includes(value)) {
    yield wrong(field, `${choices.slice(0, -1).join(", ")} or ${choices.at(-1)}`, value);
  }
}

function isSeconds(value: any): boolean {
  return Number.isInteger(value) && value >= 1 && value <= MAX_SECONDS;
}

function isSecondsInText(value: unknown): boolean {
  return /^\+?\d+$/.test(String(value)) && isSeconds(Number(value));
}

function wrong(field: string, expected: string, value: unknown): Violation {
  return new Violation(field, `must be ${expected}, not ${JSON.stringify(value)}`);
}
