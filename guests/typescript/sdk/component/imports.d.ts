/** The functions that the host provides to a component. */

declare module "rayprism:mode/log@1.0.0" {
  export function write(level: "debug" | "info" | "warn" | "error", message: string): void;
}

declare module "rayprism:policy/log@1.0.0" {
  export function write(level: "debug" | "info" | "warn" | "error", message: string): void;
}
