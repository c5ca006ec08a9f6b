/** A learner is a list of sums. A device needs only their sizes, and its own term of each. */
import * as v from "valibot";
import { SCALE } from "../data/scale.ts";
import { FormatError } from "../errors.ts";
import { between, type NdArray, ndarray, whole } from "../formats.ts";
import { same } from "../numbers.ts";
import type { Profile } from "./history.ts";

export const FIGURES = v.object({
  devices: whole(1, 2_000_000),
  items: whole(1, 1_000_000),
  scale: SCALE,
  noise: v.optional(between(0, 1e12), 0),
  warm: v.optional(v.boolean(), false),
  tags: v.optional(whole(), 0),
  report_values: v.nullish(whole(1000), null),
});
export const ARRAYS = v.record(v.string(), ndarray);

export type Figures = v.InferOutput<typeof FIGURES>;
export type Arrays = Record<string, NdArray>;
export type Shapes = Record<string, number[]>;
/** Arrays in row order, whose shapes have been checked. */
export type State = Record<string, Float64Array>;
export type Size = { rows: number; width: number; tail: number };
/** A vector without its zero rows. */
export type Terms = { rows: Map<number, number[]>; tail: number[] };

export interface Learner {
  sizes: Size[];
  shapes(step: number): Shapes;
  terms(step: number, state: State, profile: Profile, tally?: number[]): Terms;
  /** Only the pulse takes a tally. The candidate in it has seen the events up to this time. */
  since?: number;
}

/** The most values in a report with noise. */
export const cap = (figures: Figures) => figures.report_values ?? 125_000;

/** Each of these names has this shape. */
export const shaped = (names: string, ...shape: number[]): Shapes =>
  Object.fromEntries(names.split(" ").map((name) => [name, shape]));

/** The arrays, if they are exactly the finite ones of `shapes`. */
export function fitted(what: string, arrays: Arrays, shapes: Shapes): State {
  const state: State = {};
  for (const name of Object.keys({ ...arrays, ...shapes })) {
    if (!same(arrays[name]?.shape, shapes[name]) || !arrays[name].data.every(Number.isFinite)) {
      throw new FormatError(
        `malformed ${what}, at ${name.slice(0, 40)}; the app may need an update`,
      );
    }
    state[name] = arrays[name].data;
  }
  return state;
}
