/** What a device of `factors` sends, with noise. docs/reference/factors.md gives the formulas. */
import type { Scale } from "../../data/scale.ts";
import { byTags } from "../../data/traits.ts";
import { watch } from "../../deadline.ts";
import { clamp, dot, scaled, sum, zeros } from "../../numbers.ts";
import { headRow, merged } from "../catalogue/head.ts";
import type { Profile } from "../history.ts";
import type { Size, State, Terms } from "../learner.ts";
import { factorsOf, likings, miss, posterior, type Rating, ratingOf } from "./tastes.ts";

/** On this grid and within these limits, no state makes a solve fail, overflow or underflow. */
const tamed = (value: number, least = -1024) =>
  Math.round(clamp(value, least, 1024) * 2 ** 24) / 2 ** 24;

export function deviceTerms(
  scale: Scale,
  size: Size,
  state: State,
  profile: Profile,
  withTrial: boolean,
): Terms {
  const [rank, error] = [size.width - 2, tamed(state.error[0], 2 ** -10)];
  const [mean, offset, gains, mix] = ["mean", "offset", "gains", "mix"].map((name) =>
    state[name].map((each) => tamed(each)),
  );
  function rating(row: number, value: number): Rating {
    const { bias, loadings, variances } = factorsOf(state, row);
    const first = (all: number[], least?: number) =>
      all.slice(0, rank).map((each) => tamed(each, least));
    return ratingOf(
      { mean, offset },
      scale,
      { bias: tamed(bias), loadings: first(loadings), variances: first(variances, 0) },
      value,
    );
  }

  const placed = profile
    .map((own) => ({ ...own, row: headRow(state.keys, own) }))
    .filter((own) => own.row >= 0);
  if (!placed.length) return { rows: new Map(), tail: zeros(size.tail) };
  const counts = merged(placed.map(({ row }) => [row, 1]));
  const means = [...merged(placed.map(({ row, value }) => [row, value / (counts.get(row) ?? 1)]))];
  const [ratings, n] = [means.map(([row, value]) => rating(row, value)), means.length];
  const { taste, covariance } = posterior(ratings, rank, error);

  let [freedom, squares] = [n, 0];
  const gradients = ratings.map((each, at) => {
    watch();
    const [residual, spread] = [miss(each, taste), covariance.map((row) => dot(row, each.design))];
    freedom -= dot(spread, each.design) / error;
    squares += residual ** 2 / error;
    const emphasis = tamed(state.emphasis[means[at][0]]) / Math.sqrt(error);
    return taste.map((x, k) => (k ? residual * x - spread[k] : residual) * emphasis * mix[k]);
  });
  const [weight, pull] = [
    n ** -0.5,
    Math.max(sum(gradients, (each) => dot(each, each)) / n, 0.6) ** -0.5,
  ];
  const rows = new Map(
    means.map(([row], at) => [
      row,
      [gains[0] * weight, ...scaled(gradients[at], gains[1] * weight * pull)],
    ]),
  );

  const length = Math.min((weight * n) / tamed(state.length[0], 1), 3);
  const [own, x] = [clamp(taste[0], -3, 3), taste.slice(1)];
  const tried = withTrial
    ? trial(
        placed.map((each) => ({ ...each, ...rating(each.row, each.value) })),
        rank,
        error,
      )
    : [0, 0];
  const tail = [
    ...scaled([1, pull, freedom / n, Math.min(squares / n, 4)], length),
    ...[1, 1 - covariance[0][0], own, own ** 2],
    ...scaled(tried, length),
    ...x,
    ...x.flatMap((each, at) => scaled(x.slice(at), length * pull * each)),
  ];
  return { rows, tail: scaled(tail, gains[2]) };
}

/** The items with an even key give a taste and likings, which are tried on the others. */
function trial(rated: (Profile[number] & Rating)[], rank: number, error: number): number[] {
  const [shown, hidden] = [0, 1].map((parity) => rated.filter((each) => each.key % 2 === parity));
  const { taste } = posterior(shown, rank, error);
  const tags = likings(
    shown,
    shown.map((each) => miss(each, taste)),
  );
  const [said, misses] = [
    hidden.map((each) => byTags(each, tags)),
    hidden.map((each) => miss(each, taste)),
  ];
  const unit = Math.max(hidden.length, 1) * 0.03 * error;
  return [misses, said].map((each) => clamp(dot(said, each) / unit, -3, 3));
}
