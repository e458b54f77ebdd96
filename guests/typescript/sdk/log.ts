import { show, wellFormed } from "./document.js";

type Level = "debug" | "info" | "warn" | "error";
type Writer = (level: Level, message: string) => void;

let write: Writer = (level, message) => console.error(`${level}: ${message}`);

export function logTo(writer: Writer): void {
  write = writer;
}

// The bindings would trap on anything but a string.
const at = (level: Level) => (message: unknown) => write(level, wellFormed(show(message)));

/** Lines for the operator's log, which keeps the first 32 of a call. `console` writes there too. */
export const log: Record<Level, (message: string) => void> = {
  debug: at("debug"),
  info: at("info"),
  warn: at("warn"),
  error: at("error"),
};
