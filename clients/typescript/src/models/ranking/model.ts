import type { Catalogue } from "../../data/catalogue.ts";
import { addProduct, addTo, dot, memo, rowOf, scaled } from "../../numbers.ts";
import { isOrdered } from "../catalogue/recency.ts";
import { sharedTags } from "../catalogue/tags.ts";
import type { Profile } from "../history.ts";
import { Model } from "../model.ts";
import { COMPONENTS, itemOf, softened, tasteOf } from "./scoring.ts";

/** A score is a blend of the components, here computed for all items at once. */
export class RankingModel extends Model {
  readonly #items = memo(() => {
    const [{ list }, rank] = [this.catalogue.traits(), this.arrays.centre.length];
    const [lifted, directions, popularity, fame] = [rank, rank, 1, 1].map(
      (width) => new Float32Array(list.length * width),
    );
    for (const [at, trait] of list.entries()) {
      const item = itemOf(this.arrays, trait);
      lifted.set(scaled(item.factors, item.lift), at * rank);
      directions.set(item.direction, at * rank);
      [popularity[at], fame[at]] = [item.popularity, item.fame];
    }
    return { rank, lifted, directions, popularity, fame, linear: new Float64Array(list.length) };
  });

  scores(profile: Profile): Float64Array {
    const [own, { lifted, directions, popularity, fame, linear }] = [
      this.described(profile),
      this.#items(),
    ];
    const { factors, floor, tastes, leanings } = tasteOf(this.arrays, this.figures.scale, own);
    const blend = rowOf(this.arrays.blends, Number(isOrdered(own)), COMPONENTS);
    const [whole, recent] = leanings;
    const tags = new Map(
      [...whole].map(([tag, value]) => [tag, blend[4] * value + blend[5] * (recent.get(tag) ?? 0)]),
    );
    const scores = this.catalogue.traits().byTags(tags);
    addProduct(scores, directions, addTo(scaled(tastes[0], blend[2]), blend[3], tastes[1]));
    linear.set(popularity);
    addProduct(linear, lifted, factors);
    for (let at = 0; at < scores.length; at++) {
      scores[at] += blend[0] * fame[at] + blend[1] * softened(linear[at], floor);
    }
    return scores;
  }

  alike(item: number, other: number): number {
    const [{ directions, rank }, { list, vocabulary }] = [this.#items(), this.catalogue.traits()];
    const alike = dot(rowOf(directions, item, rank), directions, other * rank);
    return (
      (vocabulary.length ? (2 * alike + sharedTags(list[item], list[other])) / 3 : alike) || NaN
    );
  }

  over(catalogue: Catalogue): Model {
    return new RankingModel(this.arrays, this.figures, catalogue);
  }
}
