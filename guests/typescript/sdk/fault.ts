import { show, wellFormed } from "./document.js";
import { Violation } from "./violation.js";

// Of a long error the host keeps the end, so a deep stack would push the message out.
const MOST_FRAMES = 10;

/** What was thrown, as the text of a guest's error. It names functions and no lines, which would be the bundle's. */
function describeFault(thrown: unknown): string {
  if (thrown instanceof Violation) return String(thrown);
  if (!(thrown instanceof Error)) return show(thrown);
  // Node begins with the message, whose lines may look like frames.
  const [summary, stack = ""] = [String(thrown), thrown.stack];
  const calls = stack.startsWith(summary) ? stack.slice(summary.length) : stack;
  // A component's engine writes `name@file`, and Node `at name (file)`.
  const frames = [...calls.matchAll(/^(?:\s+at (?:\w+\.)?([\w$]+) \(|([\w$]+)@)/gm)];
  const names = frames.map(([, ofNode, ofComponent]) => ofNode ?? ofComponent);
  const own = names.slice(0, names.includes("guarded") ? names.indexOf("guarded") : undefined);
  return [summary, ...own.slice(0, MOST_FRAMES).map((name) => `  at ${name}`)].join("\n");
}

/** The bindings return a string that is thrown as the guest's error, and trap on anything else. */
export function guarded<T>(call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    throw wellFormed(describeFault(thrown));
  }
}
