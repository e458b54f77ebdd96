/** Kubernetes' amounts of a resource. */

// Each suffix has the power of 10 or of 2 that it stands for.
const DECIMAL: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY: Record<string, number> = { Ki: 10, Mi: 20, Gi: 30, Ti: 40, Pi: 50, Ei: 60 };
// The groups are the number, and then a suffix, an exponent or nothing.
const SPELLING = /^(\+?(?:\d+\.?\d*|\.\d+))([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+|)$/;

/** A Kubernetes quantity, such as `2`, `500m` or `4Gi`. `<` and `>` compare values, and it prints as written. */
export class Quantity {
  /** In whole units. Two spellings of one amount have the same value. */
  readonly value: number;
  readonly text: string;

  /** Throws a `RangeError` unless it is a quantity that is not negative. */
  constructor(given: string | number) {
    this.text = String(given);
    this.value = parse(this.text);
    if (!Number.isFinite(this.value)) {
      throw new RangeError(`${given} is not a quantity such as 2, 500m or 4Gi`);
    }
  }

  toString(): string {
    return this.text;
  }

  toJSON(): string {
    return this.text;
  }

  [Symbol.toPrimitive](hint: string): number | string {
    return hint === "number" ? this.value : this.text;
  }
}

/** Returns NaN for text that is no quantity. */
function parse(text: string): number {
  const match = SPELLING.exec(text);
  if (!match) return NaN;
  const [, number, suffix = ""] = match;
  const powerOfTwo = BINARY[suffix];
  if (powerOfTwo !== undefined) return Number(number) * 2 ** powerOfTwo;
  const powerOfTen = DECIMAL[suffix];
  // The exponent is parsed with the number, which rounds once where a product would round twice.
  if (powerOfTen !== undefined) return Number(`${number}e${powerOfTen}`);
  return Number(text);
}
