/** A guest's log. */

import { show, wellFormed } from "./document.js";

type Level = "debug" | "info" | "warn" | "error";
type Writer = (level: Level, message: string) => void;

let write: Writer = (level, message) => console.error(`${level}: ${message}`);

/** Replaces the console with the host's log, in a component. */
export function logTo(writer: Writer): void {
  write = writer;
}

function logger(level: Level): (message: unknown) => void {
  // The bindings would trap on anything but a string.
  return (message) => write(level, wellFormed(show(message)));
}

/** Lines for the operator's log, which keeps the first 32 of a call. `console` writes there too. */
export const log: Record<Level, (message: string) => void> = {
  debug: logger("debug"),
  info: logger("info"),
  warn: logger("warn"),
  error: logger("error"),
};
