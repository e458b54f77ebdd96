/**
 * Runs a guest's case files under Node, with no build.
 *
 * `rayprism`, from PATH or as `RAYPRISM` names it, reads each case and judges the answers, as `mode test` and
 * `policy test` do. Only those two commands apply the limits on fuel and memory, and take Node's own modules away.
 */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";

import { type Document, toJson } from "./document.js";
import { guarded } from "./fault.js";
import { Mode } from "./mode.js";
import type { Plan } from "./plan.js";
import type { Policy } from "./policy.js";
import { Snapshot } from "./snapshot.js";
import { Subject } from "./subject.js";

/** Lists the case files in a folder. Throws if there is none. */
export function cases(folder: string): string[] {
  const names = readdirSync(folder).filter((name) => /\.ya?ml$/.test(name));
  if (names.length === 0) {
    throw new Error(`${folder} holds no case files (*.yaml)`);
  }
  return names.sort().map((name) => join(folder, name));
}

/**
 * Checks that the guest gives what the case expects, and passes the conformance suite on variations of it.
 * With `RAYPRISM_BLESS=1`, a case that differs is rewritten to expect what the guest gives. `under` is a
 * SubmissionMode's manifest, for a mode that creates kinds which are not allowed by default.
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
    if (!message.call) return assertNoFailures(message.findings);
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
  if (call === "describe") {
    const { name, version, kinds = [], jobId = "host", submitters, requires } = mode.options;
    return { name, version, kinds, jobId, extensions: { submitters, requires } };
  }
  if (call === "validate") return mode.validate(job, config ?? {});
  return spellPlan(mode.reconcile(new Snapshot(snapshot)));
}

/** Spells a plan as a case file does. */
function spellPlan({ holdCluster, clusterPatch, submit, wakeAt, ...rest }: Plan): Document {
  return {
    ...rest,
    cluster: holdCluster ? "hold" : { create: clusterPatch },
    submit: submit?.body,
    wakeAt: wakeAt === undefined ? undefined : new Date(wakeAt),
  };
}

function ofPolicy(policy: Policy<any>, { call, subject, config }: Document): unknown {
  if (call === "describe") {
    const { name, version, mutate, validate } = policy.options;
    return { name, version, mutates: Boolean(mutate), validates: Boolean(validate) };
  }
  if (call === "checkConfig") return policy.checkConfig(config ?? {});
  if (call === "mutate") return policy.mutate(new Subject(subject), config ?? {}).operations;
  return policy.validate(new Subject(subject), config ?? {});
}
