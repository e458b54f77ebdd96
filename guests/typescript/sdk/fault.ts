/** What a guest throws, as the text of its error. */

import { show, wellFormed } from "./document.js";
import { Violation } from "./violation.js";

// The host keeps the end of a long error, so a deep stack would push the message out.
const MOST_FRAMES = 10;
// Node writes a frame as `at name (file)`, and a component's engine as `name@file`. There is one group for each name.
const FRAME = /^(?:\s+at (?:\w+\.)?([\w$]+) \(|([\w$]+)@)/gm;

/** Describes what was thrown. It names functions and no lines, which would be the bundle's. */
function describeFault(thrown: unknown): string {
  if (thrown instanceof Violation) return String(thrown);
  if (!(thrown instanceof Error)) return show(thrown);
  const frames = functionsOnStack(thrown).slice(0, MOST_FRAMES);
  return [String(thrown), ...frames.map((name) => `  at ${name}`)].join("\n");
}

/** Lists the functions from the one that threw up to `guarded`, beyond which Node and a component differ. */
function functionsOnStack(error: Error): string[] {
  let stack = error.stack ?? "";
  // Node begins with the message, whose lines may look like frames.
  const summary = String(error);
  if (stack.startsWith(summary)) {
    stack = stack.slice(summary.length);
  }
  const names: string[] = [];
  for (const [, inNode, inComponent] of stack.matchAll(FRAME)) {
    const name = inNode ?? inComponent ?? "";
    if (name === "guarded") break;
    names.push(name);
  }
  return names;
}

/** Runs `call`, and throws any error as a string. The bindings return that to the host, and trap on anything else. */
export function guarded<T>(call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    throw wellFormed(describeFault(thrown));
  }
}
