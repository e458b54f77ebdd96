/** Typed settings from a guest's config. */

import type { Document } from "./document.js";

/** The shape of a config, or of a part of one. `setting` has them ready-made. */
export interface Setting<T> {
  /** Reads the value at `field`, or throws a `Violation`. */
  parse(value: unknown, field: string, options: { strict: boolean }): T;
}

/** The type that a setting reads, as in `type Config = ValueOf<typeof Config>`. */
export type ValueOf<Shape> = Shape extends Setting<infer T> ? T : never;

/** Reads the config, or throws a `Violation`. With `strict`, a key that `shape` lacks is one too. */
export function parseConfig<T>(shape: Setting<T>, config: Document, { strict = false } = {}): T {
  return shape.parse(config, "config", { strict });
}
