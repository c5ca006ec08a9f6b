/** What public tags say of what suits a person. */
import { find, type Leanings, type Trait } from "../../data/traits.ts";
import { watch } from "../../deadline.ts";
import { sum } from "../../numbers.ts";
import type { State } from "../learner.ts";

/** For each tag, the sum of a number over the items that have it. */
export function tagTotals(items: Trait[], term: (at: number) => number): Leanings {
  const totals: Leanings = new Map();
  for (const [at, { tags }] of items.entries()) {
    watch();
    for (const tag of tags) totals.set(tag, (totals.get(tag) ?? 0) + term(at));
  }
  return totals;
}

/** log(1 + a tag's share of the history × its rarity). One outside the table is the rarest. */
export function leanings(table: State, items: Trait[], weights = items.map(() => 1)): Leanings {
  const [total, rarest] = [
    sum(weights, Number) + 1e-30,
    table.rarities.reduce((a, b) => Math.max(a, b), 1),
  ];
  const shares = [...tagTotals(items, (at) => weights[at] / total)];
  const rarity = (tag: number) => table.rarities[find(table.tags, tag)] ?? rarest;
  return new Map(shares.map(([tag, share]) => [tag, Math.log1p(share * rarity(tag))]));
}

/** The cosine between two items' tags. */
export const sharedTags = (left: Trait, right: Trait) =>
  sum(left.tags, (tag) => Number(right.tags.includes(tag))) /
  Math.sqrt(left.tags.length * right.tags.length || 1);
