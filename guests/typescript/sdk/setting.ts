/** The shapes that a config and its parts can have. */

import type { Setting } from "./config.js";
import { type Document, at, escape, isDocument, put } from "./document.js";
import { Quantity } from "./quantity.js";
import { Violation } from "./violation.js";

function wrong(field: string, expected: string, value: unknown): Violation {
  if (value == null) return new Violation(field, "is required");
  return new Violation(field, `must be ${expected}, not ${JSON.stringify(value)}`);
}

/** Makes a setting that takes a value as it is. `expected` follows "must be" when the value does not fit. */
function plain<T>(expected: string, fits: (value: unknown) => boolean): Setting<T> {
  return {
    parse(value, field) {
      if (!fits(value)) throw wrong(field, expected, value);
      return value as T;
    },
  };
}

const anyInteger = plain<number>("a whole number", Number.isInteger);
const anyList = plain<unknown[]>("a list", Array.isArray);

export const boolean = plain<boolean>("true or false", (value) => typeof value === "boolean");
export const number = plain<number>("a number", Number.isFinite);
export const string = plain<string>("a string", (value) => typeof value === "string");
/** A map with anything in it. */
export const document = plain<Document>("a map", isDocument);

/** A whole number that JavaScript can hold exactly. */
export const integer: Setting<number> = {
  parse(value, field, options) {
    const given = anyInteger.parse(value, field, options);
    if (!Number.isSafeInteger(given)) {
      // The message does not quote the number, since it has been rounded already.
      throw new Violation(field, "must lie between -2^53 and 2^53");
    }
    return given;
  },
};

/** A Kubernetes quantity, written as a string or as a number. */
export const quantity: Setting<Quantity> = {
  parse(value, field) {
    try {
      return new Quantity(typeof value === "string" ? value : JSON.stringify(value));
    } catch {
      throw wrong(field, "a quantity such as 2, 500m or 4Gi", value);
    }
  },
};

/** One of these strings. */
export function oneOf<const T extends string>(...choices: T[]): Setting<T> {
  return plain(choices.join(" or "), (value) => choices.includes(value as T));
}

/** A list whose items all have one shape. */
export function list<T>(item: Setting<T>): Setting<T[]> {
  return {
    parse(value, field, options) {
      const given = anyList.parse(value, field, options);
      return given.map((element, index) => item.parse(element, `${field}[${index}]`, options));
    },
  };
}

/** A map with any keys, whose values all have one shape. */
export function map<T>(item: Setting<T>): Setting<Record<string, T>> {
  return {
    parse(value, field, options) {
      const parsed: Record<string, T> = {};
      for (const [key, element] of Object.entries(document.parse(value, field, options))) {
        put(parsed, key, item.parse(element, `${field}.${key}`, options));
      }
      return parsed;
    },
  };
}

/** A setting that may be left out, and is then `fallback`. */
export function optional<T>(present: Setting<T>): Setting<T | undefined>;
export function optional<T>(present: Setting<T>, fallback: NoInfer<T>): Setting<T>;
export function optional<T>(present: Setting<T>, fallback?: T): Setting<T | undefined> {
  return {
    parse(value, field, options) {
      return value == null ? fallback : present.parse(value, field, options);
    },
  };
}

/** A map with these keys, each of its own shape. */
export function object<T extends object>(fields: { [Key in keyof T]: Setting<T[Key]> }): Setting<T> {
  return {
    parse(value, field, options) {
      const given = document.parse(value, field, options);
      const unknown = Object.keys(given).find((key) => !Object.hasOwn(fields, key));
      if (options.strict && unknown !== undefined) {
        throw new Violation(`${field}.${unknown}`, "unknown field");
      }
      const parsed: Document = {};
      for (const [key, shape] of Object.entries<Setting<unknown>>(fields)) {
        const element = at(given, `/${escape(key)}`);
        put(parsed, key, shape.parse(element, `${field}.${key}`, options));
      }
      return parsed as T;
    },
  };
}
