/** The shapes that a config and its parts can have. */

import type { Setting } from "./config.js";
import { type Document, at, escape, isDocument } from "./document.js";
import { Quantity } from "./quantity.js";
import { Violation } from "./violation.js";

function wrong(field: string, expected: string, value: unknown): Violation {
  return new Violation(field, value == null ? "is required" : `must be ${expected}, not ${JSON.stringify(value)}`);
}

function of<T>(parse: Setting<T>["parse"]): Setting<T> {
  return { parse };
}

function plain<T>(expected: string, fits: (value: unknown) => boolean): Setting<T> {
  return of((value, field) => {
    if (!fits(value)) throw wrong(field, expected, value);
    return value as T;
  });
}

export const boolean = plain<boolean>("true or false", (value) => typeof value === "boolean");
const whole = plain<number>("a whole number", Number.isInteger);
export const integer = of((value, field, options) => {
  const given = whole.parse(value, field, options);
  // The message does not quote it, since it has been rounded already.
  if (!Number.isSafeInteger(given)) throw new Violation(field, "must lie between -2^53 and 2^53");
  return given;
});
export const number = plain<number>("a number", Number.isFinite);
export const string = plain<string>("a string", (value) => typeof value === "string");
/** A map with anything in it. */
export const document = plain<Document>("a map", isDocument);
const array = plain<unknown[]>("a list", Array.isArray);

export const quantity = of((value, field) => {
  try {
    return new Quantity(typeof value === "string" ? value : JSON.stringify(value));
  } catch {
    throw wrong(field, "a quantity such as 2, 500m or 4Gi", value);
  }
});

export function oneOf<const T extends string>(...choices: T[]): Setting<T> {
  return plain(choices.join(" or "), (value) => choices.includes(value as T));
}

export function list<T>(item: Setting<T>): Setting<T[]> {
  return of((value, field, options) =>
    array.parse(value, field, options).map((it, index) => item.parse(it, `${field}[${index}]`, options)),
  );
}

export function map<T>(item: Setting<T>): Setting<Record<string, T>> {
  return of((value, field, options) => {
    const entries = Object.entries(document.parse(value, field, options));
    return Object.fromEntries(entries.map(([key, it]) => [key, item.parse(it, `${field}.${key}`, options)]));
  });
}

/** One that may be left out, and is then `fallback`. */
export function optional<T>(present: Setting<T>): Setting<T | undefined>;
export function optional<T>(present: Setting<T>, fallback: NoInfer<T>): Setting<T>;
export function optional<T>(present: Setting<T>, fallback?: T): Setting<T | undefined> {
  return of((value, field, options) => (value == null ? fallback : present.parse(value, field, options)));
}

/** A map with these keys. */
export function object<T extends object>(fields: { [Key in keyof T]: Setting<T[Key]> }): Setting<T> {
  return of((value, field, options) => {
    const given = document.parse(value, field, options);
    const unknown = Object.keys(given).find((key) => !Object.hasOwn(fields, key));
    if (options.strict && unknown !== undefined) throw new Violation(`${field}.${unknown}`, "unknown field");
    const read = ([key, shape]: [string, Setting<unknown>]) => [
      key,
      shape.parse(at(given, `/${escape(key)}`), `${field}.${key}`, options),
    ];
    return Object.fromEntries(Object.entries<Setting<unknown>>(fields).map(read)) as T;
  });
}
