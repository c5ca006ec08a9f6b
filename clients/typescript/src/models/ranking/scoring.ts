/** The components of a score. docs/reference/ranking.md gives the formulas. */
import type { Scale } from "../../data/scale.ts";
import { byTags, find, type Trait } from "../../data/traits.ts";
import { watch } from "../../deadline.ts";
import { addTo, dot, scaled, sum, unit, zeros } from "../../numbers.ts";
import { addTagged, packedShapes, unpacked } from "../catalogue/packing.ts";
import { places } from "../catalogue/recency.ts";
import { leanings } from "../catalogue/tags.ts";
import type { Own, Profile } from "../history.ts";
import { type Shapes, type State, shaped } from "../learner.ts";

export const COMPONENTS = 6;

const USUAL_ITEMS = 2;
const FADING = 1.5;

/** Some arrays have a row more than the head: the last is for every item outside it. */
export const scoringShapes = (rows: number, tags: number, rank: number): Shapes => ({
  keys: [rows],
  blends: [2, COMPONENTS],
  view: [rank, rank],
  floor: [],
  ...shaped("tags rarities", tags),
  ...shaped("weights lifts popularity", rows + 1),
  ...shaped("spectrum centre", rank),
  ...packedShapes("factors", rows + 1, rank),
  ...packedShapes("tag_factors", tags, rank),
});

export const interest = (scale: Scale | null, own: Own) =>
  scale ? 1 : Math.sqrt(Math.log2(1 + own.value));

export function itemOf(arrays: State, trait: Trait) {
  watch();
  const found = find(arrays.keys, trait.key);
  const row = found < 0 ? arrays.keys.length : found;
  const factors = unpacked(arrays, "factors", row);
  if (found < 0) addTagged(factors, arrays, "tag_factors", trait);
  const seen = zeros(factors.length);
  for (let at = 0; at < seen.length; at++)
    addTo(seen, factors[at] - arrays.centre[at], arrays.view, at * seen.length);
  const direction = scaled(seen, Number(factors.some(Boolean)) / Math.sqrt(dot(seen, seen) + 1));
  const [weight, lift, popularity] = [
    arrays.weights[row],
    arrays.lifts[row],
    arrays.popularity[row],
  ];
  return {
    factors,
    direction,
    weight,
    lift,
    popularity,
    fame: Math.log(Math.max(popularity, 1e-20)),
  };
}

/** Each pair is for the whole history, and for of late. */
export function tasteOf(arrays: State, scale: Scale | null, profile: Profile) {
  const whole = profile.map((own) => interest(scale, own));
  const recent = places(profile).map((place, at) => whole[at] * place ** -FADING);
  const [factors, ...tastes] = [0, 1, 2].map(() => zeros(arrays.centre.length));
  for (const [at, own] of profile.entries()) {
    const item = itemOf(arrays, own);
    addTo(factors, whole[at] * item.weight, item.factors);
    addTo(tastes[0], whole[at], item.direction);
    addTo(tastes[1], recent[at], item.direction);
  }
  return {
    factors: factors.map((each, at) => each * arrays.spectrum[at]),
    floor: arrays.floor[0] * (USUAL_ITEMS + sum(whole, Number)),
    tastes: tastes.map(unit),
    leanings: [whole, recent].map((weights) => leanings(arrays, profile, weights)),
  };
}

export function components(arrays: State, person: ReturnType<typeof tasteOf>, trait: Trait) {
  const item = itemOf(arrays, trait);
  return [
    item.fame,
    softened(dot(person.factors, item.factors) * item.lift + item.popularity, person.floor),
    ...person.tastes.map((taste) => dot(taste, item.direction)),
    ...person.leanings.map((each) => byTags(trait, each)),
  ];
}

/** asinh(value / floor), in a form that engines compute faster. */
export function softened(value: number, floor: number): number {
  if (!floor) return value;
  const size = Math.abs(value) / floor;
  return Math.sign(value) * Math.log(size + Math.sqrt(size * size + 1));
}
