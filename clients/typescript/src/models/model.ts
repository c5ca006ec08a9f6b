/** A model knows items by key, so that it scores any catalogue. */
import type { Catalogue } from "../data/catalogue.ts";
import type { Scale } from "../data/scale.ts";
import { find } from "../data/traits.ts";
import { memo } from "../numbers.ts";
import type { Profile } from "./history.ts";
import type { State } from "./learner.ts";

/** Its arrays include the head's `keys`, the table of `tags` and `rarities`, and `newest`. */
export abstract class Model {
  constructor(
    readonly arrays: State,
    readonly figures: { items: number; scale: Scale | null },
    readonly catalogue: Catalogue,
  ) {}

  /** A new array, with a number for each item of the catalogue. Higher is better. */
  abstract scores(profile: Profile): Float64Array;

  /** How alike two items are; NaN where that is unknown. */
  abstract alike(item: number, other: number): number;

  /** The same model, listing from another catalogue. */
  abstract over(catalogue: Catalogue): Model;

  /** The entries whose item has a row or a tag. */
  described(profile: Profile): Profile {
    return profile.filter((own) => own.tags.length || find(this.arrays.keys, own.key) >= 0);
  }

  isPersonal(profile: Profile): boolean {
    return this.described(profile).length > 0;
  }

  /** No sum has counted the items that were added later. */
  get newest(): number {
    return this.arrays.newest[0];
  }

  readonly uncounted = memo(() =>
    this.catalogue.where(({ added }) => (added ?? NaN) > this.newest),
  );
}
