import type { Catalogue } from "../../data/catalogue.ts";
import { middle, type Scale } from "../../data/scale.ts";
import { sum } from "../../numbers.ts";
import type { Profile } from "../history.ts";
import { Model } from "../model.ts";
import { places } from "./recency.ts";
import { leanings, sharedTags, tagTotals } from "./tags.ts";

/** Lists before any training, by the tags of what the person liked. The newer item wins a tie. */
export class Untrained extends Model {
  readonly #precedence: Float64Array;

  constructor(catalogue: Catalogue, scale: Scale | null) {
    const uses = tagTotals(catalogue.traits().list, () => 1);
    const counts = Float64Array.from(uses.values());
    const usual = Math.exp(sum(counts, (count) => count * Math.log(count)) / sum(counts, Number));
    const table = {
      tags: Float64Array.from(uses.keys()),
      rarities: counts.map((n) => usual / 2 / n),
    };
    const [items, newest] = [catalogue.items, Float64Array.of(Infinity)];
    super(
      { ...table, keys: new Float64Array(), newest },
      { items: items.length, scale },
      catalogue,
    );
    const date = (at: number) => items[at].added ?? -1e300;
    this.#precedence = new Float64Array(items.length);
    for (const [place, at] of [...items.keys()].sort((a, b) => date(b) - date(a)).entries()) {
      this.#precedence[at] = (-1e-6 * place) / items.length;
    }
  }

  scores(profile: Profile): Float64Array {
    const { scale } = this.figures;
    const liked = this.described(profile).filter((own) => !scale || own.value >= middle(scale));
    const weights = places(liked).map((place) => place ** -0.5);
    const likeness = this.catalogue.traits().byTags(leanings(this.arrays, liked, weights));
    return likeness.map((each, at) => each + this.#precedence[at]);
  }

  alike(item: number, other: number): number {
    const { list } = this.catalogue.traits();
    return sharedTags(list[item], list[other]) || NaN;
  }

  over(catalogue: Catalogue): Model {
    return new Untrained(catalogue, this.figures.scale);
  }

  override isPersonal(): boolean {
    return false;
  }
}
