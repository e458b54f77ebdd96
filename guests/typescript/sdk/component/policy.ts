/** The world of `rayprism:policy@1.0.0`, which `rayprism policy build` starts from. Its types go no further. */

import { write } from "rayprism:policy/log@1.0.0";

import app from "../../app.js";
import { type Document, toJson } from "../document.js";
import { guarded } from "../fault.js";
import { logTo } from "../log.js";
import type { Policy } from "../policy.js";
import { Subject } from "../subject.js";
import { consoleToLog, fromViolations, parseFields, toConfig } from "./calls.js";

const policy: Policy<any> = app;
logTo(write);
consoleToLog();

export function describe(): Document {
  const { name, version, mutate, validate } = policy.options;
  return { name, version, mutates: Boolean(mutate), validates: Boolean(validate), extensions: "{}" };
}

export function checkConfig(config: string): Document[] {
  return guarded(() => fromViolations(policy.checkConfig(toConfig(config))));
}

export function mutate(subject: Document, config: string): string {
  return guarded(() => toJson(policy.mutate(toSubject(subject), toConfig(config)).operations));
}

export function validate(subject: Document, config: string): Document[] {
  return guarded(() => fromViolations(policy.validate(toSubject(subject), toConfig(config))));
}

function toSubject(given: Document): Subject {
  return new Subject(parseFields(given, Object.keys(given)));
}
