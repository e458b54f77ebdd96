/**
 * Runs a guest's case files and scenarios under Node, with no build.
 *
 * `rayprism`, from PATH or as `RAYPRISM` names it, reads each case and judges the answers, as `mode test` and
 * `policy test` do. Only those two commands apply the limits on fuel and memory, and take Node's own modules away.
 */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";

import { type Document, toJson } from "./document.js";
import { guarded } from "./fault.js";
import { Mode, describeMode } from "./mode.js";
import type { Plan } from "./plan.js";
import { type Policy, describePolicy } from "./policy.js";
import { Snapshot } from "./snapshot.js";
import { joinState } from "./state.js";
import { Subject } from "./subject.js";
import { View } from "./view.js";

/** Lists the case files in a folder. Throws if there is none. */
export function cases(folder: string): string[] {
  const files = yamlFiles(folder);
  if (files.length === 0) {
    throw new Error(`${folder} holds no case files (*.yaml)`);
  }
  return files;
}

/** Lists the files in a project's `cases/` and `scenarios/`. Either may be missing, but it throws if both are. */
export function casesAndScenarios(project: string): string[] {
  const files = [...yamlFiles(join(project, "cases")), ...yamlFiles(join(project, "scenarios"))];
  if (files.length === 0) {
    throw new Error(`${project} has no cases/*.yaml and no scenarios/*.yaml`);
  }
  return files;
}

function yamlFiles(folder: string): string[] {
  if (!existsSync(folder)) return [];
  const names = readdirSync(folder).filter((name) => /\.ya?ml$/.test(name));
  return names.sort().map((name) => join(folder, name));
}

/**
 * Checks that the guest does what a scenario or a case expects. For a case, the conformance suite runs too.
 * With `RAYPRISM_BLESS=1`, a case that differs is rewritten to expect what the guest gives, unless that is a fault.
 * `under` is a SubmissionMode's manifest, for a mode that creates kinds which are not allowed by default.
 */
export async function assertPasses(guest: Mode | Policy<any>, file: string, { under = "" } = {}): Promise<void> {
  const program = process.env.RAYPRISM ?? "rayprism";
  const command = [guest instanceof Mode ? "mode" : "policy", "drive"];
  if ((process.env.RAYPRISM_BLESS ?? "0") !== "0") {
    command.push("--bless");
  }
  if (under) {
    command.push(`--under=${under}`);
  }
  const host = await start(program, [...command, "--", file]);
  const errorOutput = text(host.stderr);
  // A write fails if the host has gone, and its error output then says why.
  host.stdin.on("error", () => {});

  for await (const line of lines(host.stdout)) {
    const message = JSON.parse(line);
    if (!message.call) {
      showRewritten(message.rewritten ?? []);
      return assertNoFailures(message.findings);
    }
    host.stdin.write(`${reply(guest, message)}\n`);
  }
  const cause = (await errorOutput).trim();
  throw new Error(cause || `${program} ended before the case did`);
}

async function start(program: string, args: string[]): Promise<ChildProcessWithoutNullStreams> {
  const child = spawn(program, args);
  try {
    await once(child, "spawn");
  } catch (cause) {
    throw new Error(`cannot run ${program}; put it on PATH, or name it in RAYPRISM`, { cause });
  }
  return child;
}

function showRewritten(changes: Document[]): void {
  for (const { path, diff } of changes) {
    console.log(`rewrote ${path}:\n${diff}`);
  }
}

/** `results` are those of the case itself and of each conformance rule. */
function assertNoFailures(results: Document[]): void {
  const failed = results.filter((result) => result.failure !== null);
  if (failed.length > 0) {
    throw new Error(failed.map(({ name, failure }) => `${name}:\n${failure}`).join("\n"));
  }
}

/** Splits a stream into lines. In later versions of Node, `readline` also ends one at U+2028, inside a string. */
async function* lines(output: Readable): AsyncGenerator<string> {
  let unfinished = "";
  for await (const chunk of output.setEncoding("utf8")) {
    const parts = (unfinished + chunk).split("\n");
    unfinished = parts.pop() ?? "";
    yield* parts;
  }
}

/** Answers one of the host's calls with a line of JSON. */
function reply(guest: Mode | Policy<any>, message: Document): string {
  try {
    const ok = guarded(() => (guest instanceof Mode ? ofMode(guest, message) : ofPolicy(guest, message)));
    return guarded(() => toJson({ ok }));
  } catch (error) {
    return JSON.stringify({ error });
  }
}

function ofMode(mode: Mode, { call, job, config, snapshot }: Document): unknown {
  if (call === "describe") return describeMode(mode);
  if (call === "validate") return mode.validate(job, config ?? {});
  return spellPlan(mode.reconcile(new Snapshot(snapshot)));
}

/** Spells a plan as a case file does. */
function spellPlan({ holdCluster, clusterPatch, submit, state, remembered, wakeAt, ...rest }: Plan): Document {
  return {
    ...rest,
    cluster: holdCluster ? "hold" : { create: clusterPatch },
    submit: submit?.body,
    state: joinState({ state, remembered }),
    wakeAt: wakeAt === undefined ? undefined : new Date(wakeAt),
  };
}

function ofPolicy(policy: Policy<any>, { call, subject, view, config }: Document): unknown {
  if (call === "describe") return describePolicy(policy);
  if (call === "checkConfig") return policy.checkConfig(config ?? {});
  if (call === "mutate") return policy.mutate(new Subject(subject), config ?? {}).operations;
  if (call === "validate") return policy.validate(new Subject(subject), config ?? {});
  if (call === "validationLookups") return policy.validationLookups(new Subject(subject), config ?? {});
  if (call === "supervise") return policy.supervise(new View(view), config ?? {}).answer;
  throw new TypeError(`cannot call ${call} on a policy`);
}
