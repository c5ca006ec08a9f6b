/** The first sum. A small catalogue is listed by key; in a large one an item has three buckets. */
import { find } from "../../data/traits.ts";
import type { Profile } from "../history.ts";
import { cap, type Figures, type Shapes, type State } from "../learner.ts";
import { merged } from "./head.ts";

const TAIL = 16;

const isHashed = (figures: Figures) => figures.items > Math.min(50_000, cap(figures) - TAIL);
const modulus = (figures: Figures) =>
  (Math.floor(Math.min(cap(figures) - TAIL, 4 * figures.items) / 3) - 1) | 1;

export const censusRows = (figures: Figures) =>
  isHashed(figures) ? 3 * modulus(figures) : figures.items;

export const censusShapes = (figures: Figures): Shapes =>
  isHashed(figures) ? {} : { listed: [figures.items] };

export function censusEntries(figures: Figures, state: State, profile: Profile) {
  if (state.listed)
    return merged(profile.map(({ key, value }) => [find(state.listed, key), value]));
  const size = modulus(figures);
  return merged(
    profile.flatMap(({ key, value }) =>
      [0, 1, 2].map((n) => [n * size + (key % (size - n)), value]),
    ),
  );
}
