import type { Catalogue } from "../../data/catalogue.ts";
import type { Scale } from "../../data/scale.ts";
import { find, type Trait } from "../../data/traits.ts";
import {
  addProduct,
  addTo,
  dot,
  inverse,
  memo,
  range,
  rowOf,
  scaled,
  sum,
  zeros,
} from "../../numbers.ts";
import { addTagged } from "../catalogue/packing.ts";
import { leanings } from "../catalogue/tags.ts";
import type { Profile } from "../history.ts";
import { Model } from "../model.ts";
import { factorsOf, likings, miss, posterior, type Row, ratingOf } from "./tastes.ts";

const TINY = 1e-12;

const looksOf = ({ loadings, bias }: Row) => [...loadings, bias];

/** A score is the chance that the person tries an item, times the chance that they like it. */
export class FactorModel extends Model {
  readonly #rank = this.arrays.variance_shares.length;
  readonly #head = memo(() => this.#table([...this.arrays.keys].map((key) => ({ key, tags: [] }))));
  readonly #listed = memo(() => this.#table(this.catalogue.traits().list));

  /** The mean of the looks over all ratings, and the inverse of their covariance. */
  readonly #exposure = memo(() => {
    const [{ looks, fame }, width] = [this.#head(), this.#rank + 1];
    const total = sum(fame, Math.exp);
    const shares = [...fame].map((each) => Math.exp(each) / total);
    const centre = shares.reduce(
      (mean, share, at) => addTo(mean, share, looks, at * width),
      zeros(width),
    );
    const spread = range(width).map(() => zeros(width));
    for (const [at, share] of shares.entries()) {
      const centred = addTo(scaled(centre, -1), 1, looks, at * width);
      for (const [k, row] of spread.entries()) addTo(row, share * centred[k], centred);
    }
    const ridge = (0.02 * sum(spread.keys(), (k) => spread[k][k])) / width + TINY;
    for (const k of spread.keys()) spread[k][k] += ridge;
    return { centre, precision: inverse(spread) };
  });

  scores(profile: Profile): Float64Array {
    const [own, { arrays }, traits] = [this.described(profile), this, this.catalogue.traits()];
    const [rows, error] = [own.map((each) => this.#row(each)), arrays.error[0]];
    const ratings = rows.map((row, at) =>
      ratingOf(arrays, this.figures.scale as Scale, row, own[at].value),
    );
    const { taste } = posterior(ratings, this.#rank, error);
    const margins = traits.byTags(
      likings(
        own,
        ratings.map((each) => arrays.trust[0] * miss(each, taste)),
      ),
    );

    const { centre, precision } = this.#exposure();
    const chosen = rows.reduce(
      (total, row) => addTo(total, 1, looksOf(row)),
      scaled(centre, -own.length),
    );
    const tilt = precision.map((row) => (0.6 * dot(row, chosen)) / (own.length + 15));
    const [head, { looks, fame }] = [this.#head(), this.#listed()];
    const total = logTotal(addProduct(head.fame.slice(), head.looks, tilt));

    const tags = new Map([...leanings(arrays, own)].map(([tag, value]) => [tag, 0.8 * value]));
    const [scores, slope] = [addProduct(traits.byTags(tags), looks, tilt), -1.7 / Math.sqrt(error)];
    addProduct(margins, looks, [...taste.slice(1), 1]);
    for (let at = 0; at < scores.length; at++) {
      const tried = Math.exp(Math.min(scores[at] + fame[at] - total, 100));
      scores[at] = tried / (1 + Math.exp(slope * margins[at]));
    }
    return scores;
  }

  alike(item: number, other: number): number {
    const [left, right] = [item, other].map((at) =>
      rowOf(this.#listed().looks, at, this.#rank + 1).subarray(0, -1),
    );
    return dot(left, right) / Math.sqrt(dot(left, left) * dot(right, right));
  }

  over(catalogue: Catalogue): Model {
    return new FactorModel(this.arrays, this.figures, catalogue);
  }

  /** Where the head lacks items, a rating of an unknown one counts as one of those. */
  override described(profile: Profile): Profile {
    return this.arrays.keys.length === this.figures.items ? super.described(profile) : profile;
  }

  /** An item outside the head has the `usual` row, plus those of its tags. */
  #row(trait: Trait): Row {
    const row = find(this.arrays.keys, trait.key);
    if (row >= 0) return factorsOf(this.arrays, row);
    const [bias, ...loadings] = addTagged([...this.arrays.usual], this.arrays, "tag_rows", trait);
    return { bias, loadings, variances: [] };
  }

  #table(items: Trait[]) {
    const [{ keys, popularity }, width] = [this.arrays, this.#rank + 1];
    const [looks, least] = [
      new Float32Array(items.length * width),
      popularity.reduce((a, b) => Math.min(a, b)),
    ];
    for (const [at, trait] of items.entries()) looks.set(looksOf(this.#row(trait)), at * width);
    const fame = Float64Array.from(items, ({ key }) =>
      Math.log((popularity[find(keys, key)] ?? least) + TINY),
    );
    return { looks, fame };
  }
}

/** ln Σ exp(odds). */
function logTotal(odds: Float64Array): number {
  let [most, total] = [-Infinity, 0];
  for (let at = 0; at < odds.length; at++) most = Math.max(most, odds[at]);
  for (let at = 0; at < odds.length; at++) total += Math.exp(odds[at] - most);
  return most + Math.log(total);
}
