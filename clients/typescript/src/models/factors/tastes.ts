/** Items' factors, and what one person's ratings make of them: a taste, and likings for tags. */
import { middle, type Scale } from "../../data/scale.ts";
import type { Leanings, Trait } from "../../data/traits.ts";
import { watch } from "../../deadline.ts";
import { addTo, dot, inverse, range, scaled, zeros } from "../../numbers.ts";
import { packedShapes, unpacked } from "../catalogue/packing.ts";
import { tagTotals } from "../catalogue/tags.ts";
import { type Shapes, type State, shaped } from "../learner.ts";

export type Row = { bias: number; loadings: number[]; variances: number[] };
/** A rating's row of the design, and how far it lies from its item's mean, in standard units. */
export type Rating = { design: number[]; variances: number[]; deviation: number };

const FEW_RATINGS = 8;
/** This much in every entry keeps an inverse out of subnormal numbers, which are slow. */
const NO_ZERO = 2 ** -80;

export const factorShapes = (rows: number, rank: number, variances = 1): Shapes => ({
  ...shaped("mean offset error"),
  ...shaped("keys item_biases", rows),
  ...packedShapes("item_loadings", rows, rank),
  item_variances: [rows, variances],
  variance_shares: [rank],
});

export function factorsOf(arrays: State, row: number): Row {
  const width = arrays.item_variances.length / arrays.keys.length;
  const variances = [...arrays.variance_shares].map(
    (share, at) => share * arrays.item_variances[row * width + (at % width)],
  );
  return {
    bias: arrays.item_biases[row],
    loadings: unpacked(arrays, "item_loadings", row),
    variances,
  };
}

export function ratingOf({ mean, offset }: State, scale: Scale, row: Row, value: number): Rating {
  watch();
  const standard = ((value - middle(scale)) * 4) / (scale.high - scale.low);
  return {
    design: [offset[0], ...row.loadings],
    variances: row.variances,
    deviation: standard - mean[0] - row.bias,
  };
}

/** The mean and covariance of the person's own bias, followed by their taste. */
export function posterior(ratings: Rating[], rank: number, error: number) {
  const gram = range(1 + rank).map((i) => range(1 + rank).map((j) => (i === j ? error : NO_ZERO)));
  const pull = zeros(1 + rank);
  for (const { design, variances, deviation } of ratings) {
    watch();
    for (const [at, row] of gram.entries()) addTo(row, design[at], design);
    for (const [at, variance] of variances.entries()) gram[at + 1][at + 1] += variance;
    addTo(pull, deviation, design);
  }
  const inverted = inverse(gram);
  return {
    taste: inverted.map((row) => dot(row, pull)),
    covariance: inverted.map((row) => scaled(row, error)),
  };
}

export const miss = (rating: Rating, taste: number[]) =>
  rating.deviation - dot(rating.design, taste);

/** For each tag, the damped mean of how far its ratings lay above the model's. */
export function likings(items: Trait[], misses: number[]): Leanings {
  const counts = tagTotals(items, () => 1);
  const sums = [...tagTotals(items, (at) => misses[at] / Math.sqrt(items[at].tags.length))];
  return new Map(sums.map(([tag, total]) => [tag, total / ((counts.get(tag) ?? 0) + FEW_RATINGS)]));
}
