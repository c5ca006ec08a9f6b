/** A model's lists, blended with what the crowd is using now. */
import type { Catalogue } from "../../data/catalogue.ts";
import { find } from "../../data/traits.ts";
import { memo } from "../../numbers.ts";
import { places } from "../catalogue/recency.ts";
import { leanings } from "../catalogue/tags.ts";
import { Untrained } from "../catalogue/untrained.ts";
import type { Profile } from "../history.ts";
import type { State } from "../learner.ts";
import { Model } from "../model.ts";

/** The weights of: the trend, likeness in tags, the model's personal part, and the rest of it. */
export const BLENDS = [
  [1, 0, 0, 0],
  [1, 1.5, 0, 0],
  [1, 4, 0, 0],
  [1, 0.75, 0.5, 0],
  [1, 0, 1, 0],
  [0.5, 0, 1, 0.5],
  [0, 0, 1, 1],
];
const UNTRAINED_BLENDS = 3;

/** `keys`, and the log of their `recent` and `lasting` use, then of any other item's. */
export type Trends = { arrays: State; blend: number; newest: number };

export class Trending extends Model {
  /** How many of the blends it can make. */
  readonly blends: number;
  readonly blend: number;
  readonly recent = memo(() => this.#use(this.trends.arrays.recent));
  readonly lasting = memo(() => this.#use(this.trends.arrays.lasting));
  readonly #usual = memo(() => this.base.scores([]));

  constructor(
    readonly base: Model,
    readonly trends: Trends,
  ) {
    super(base.arrays, base.figures, base.catalogue);
    this.blends = base instanceof Untrained ? UNTRAINED_BLENDS : BLENDS.length;
    this.blend = trends.blend < this.blends ? trends.blend : 1;
  }

  /** A person's scores under any blend. Each part is computed when it is first needed. */
  blended(profile: Profile): (blend: number) => Float64Array {
    const own = this.described(profile);
    const weights = places(own).map((place) => place ** -0.5);
    const likeness = memo(() =>
      this.catalogue.traits().byTags(leanings(this.arrays, own, weights)),
    );
    const modelled = memo(() => this.base.scores(profile));
    return (blend) => {
      const [trend, tags, personal, usual] = BLENDS[blend];
      const scores = new Float64Array(this.catalogue.items.length);
      add(scores, trend, this.recent);
      add(scores, (tags * own.length) / (own.length + 3), likeness);
      add(scores, usual - personal, this.#usual);
      add(scores, personal, modelled);
      return scores;
    };
  }

  scores(profile: Profile): Float64Array {
    return this.blended(profile)(this.blend);
  }

  alike(item: number, other: number): number {
    return this.base.alike(item, other);
  }

  over(catalogue: Catalogue): Model {
    return new Trending(this.base.over(catalogue), this.trends);
  }

  override isPersonal(profile: Profile): boolean {
    return this.blend > 0 && super.isPersonal(profile);
  }

  override get newest(): number {
    return this.trends.newest;
  }

  #use(logs: Float64Array): Float64Array {
    const rows = this.catalogue.traits().keys.map((key) => find(this.trends.arrays.keys, key));
    return Float64Array.from(rows, (row) => logs[row] ?? logs[logs.length - 1]);
  }
}

function add(scores: Float64Array, weight: number, part: () => Float64Array): void {
  if (!weight) return;
  const values = part();
  for (let at = 0; at < scores.length; at++) scores[at] += weight * values[at];
}
