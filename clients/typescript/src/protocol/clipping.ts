/** The gate, on which privacy rests: whatever a learner returns leaves here bounded and priced. */
import { random } from "../crypto/masks.ts";
import type { Terms } from "../models/learner.ts";
import { clamp, dot } from "../numbers.ts";
import type { Round } from "./plan.ts";

/** Whole numbers, and what they cost in μ². */
export type Vector = { values: Int32Array; cost: number };

const SAFELY_INSIDE = 1 - 1e-6;
/** Values are rounded from 256ths of a grid step. */
const FINE = 256;

export const zeroVector = (round: Pick<Round, "length">): Vector => ({
  values: new Int32Array(round.length),
  cost: 0,
});

/**
 * The vector in grid steps, no longer than the bound or than the allowance buys. It is zeros for
 * a device with no `events`, and for terms that are not finite or do not fit the step.
 */
export function clip(
  terms: Terms,
  round: Pick<Round, "step" | "length" | "bound" | "cost">,
  events: number,
  allowance: number,
  draw: (count: number) => Uint8Array = random,
): Vector {
  const [{ step, bound }, vector] = [round, zeroVector(round)];
  const rows = [...terms.rows].sort(([a], [b]) => a - b);
  const fits = rows.every(
    ([row, own]) =>
      Number.isInteger(row) && row >= 0 && row < step.rows && own.length === step.width,
  );
  if (!(events > 0 && fits && terms.tail.length === step.tail)) return vector;
  const parts: [number, number[]][] = [...rows, [step.rows, terms.tail]];
  const given = new Float64Array(rows.length * step.width + step.tail);
  for (const [at, [, own]] of parts.entries()) given.set(own, at * step.width);

  const [longest, grid] = [
    bound * Math.sqrt(clamp(allowance / round.cost, 0, 1)),
    step.bound / bound,
  ];
  const norm = Math.sqrt(dot(given, given)) / grid;
  // Rounding adds at most 1/4 to each square on average, and its deviation is at most the norm.
  const room = Math.min(given.length / 4 + 3 * longest, longest ** 2 / 4);
  const factor =
    (Math.min(1, (SAFELY_INSIDE * Math.sqrt(longest ** 2 - room)) / norm) * FINE) / grid;
  const [fine, draws] = [given.map((each) => Math.trunc(each * factor)), draw(given.length)];
  const candidates = [
    fine.map((each, at) => Math.floor((each + draws[at]) / FINE)),
    fine.map((each) => Math.trunc(each / FINE)),
  ];
  // These squares are exact, and NaN is not small, so no floating-point error lets a vector through.
  const whole = candidates.find((each) => dot(each, each) <= longest ** 2);
  if (!whole) return vector;
  for (const [at, [row, own]] of parts.entries()) {
    vector.values.set(
      whole.subarray(at * step.width, at * step.width + own.length),
      row * step.width,
    );
  }
  return { ...vector, cost: (dot(whole, whole) * round.cost) / bound ** 2 };
}
