/** The world `supervising-policy`, which `rayprism policy build` starts from. Its types go no further. */

import { write } from "rayprism:policy/log@1.0.0";

import app from "../../app.js";
import { type Document, toJson } from "../document.js";
import { guarded } from "../fault.js";
import { logTo } from "../log.js";
import { type Policy, describePolicy } from "../policy.js";
import { Subject } from "../subject.js";
import { View } from "../view.js";
import { consoleToLog, fromViolations, parseFields, toConfig } from "./calls.js";

const policy: Policy<any> = app;
logTo(write);
consoleToLog();

export function describe(): Document {
  const descriptor = describePolicy(policy);
  return { ...descriptor, extensions: toJson(descriptor.extensions) };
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

export const supervisor = {
  supervise(view: string, config: string): string {
    return guarded(() => toJson(policy.supervise(new View(JSON.parse(view)), toConfig(config)).answer));
  },

  validationLookups(subject: Document, config: string): string {
    return guarded(() => toJson(policy.validationLookups(toSubject(subject), toConfig(config))));
  },
};

function toSubject(given: Document): Subject {
  return new Subject(parseFields(given, Object.keys(given)));
}
