/** What a device of `ranking` sends, with noise. docs/reference/ranking.md gives the formulas. */
import { find } from "../../data/traits.ts";
import { watch } from "../../deadline.ts";
import { addTo, clamp, dot, scaled, unit, zeros } from "../../numbers.ts";
import { censusEntries } from "../catalogue/census.ts";
import { atLength, headRow, merged } from "../catalogue/head.ts";
import { unpacked } from "../catalogue/packing.ts";
import { places } from "../catalogue/recency.ts";
import { holdout, rivalsOf, tally } from "../catalogue/tally.ts";
import type { Own, Profile } from "../history.ts";
import type { Figures, Size, State, Terms } from "../learner.ts";
import { components, interest, tasteOf } from "./scoring.ts";

const POOLED = 0.3;
const TALLY_WEIGHT = 0.5;

export function countTerms(figures: Figures, state: State, profile: Profile): Terms {
  const own = weighted(figures, profile);
  return sized(figures, state.keys ? gathered(state, own) : censusEntries(figures, state, own), []);
}

export function tasteTerms(figures: Figures, size: Size, state: State, profile: Profile): Terms {
  const held = holdout(profile, state.testers[0]);
  const kept = weighted(figures, profile).filter(
    (_, at) => state.candidates || profile[at] !== held?.own,
  );
  const said =
    state.candidates && held
      ? tallied(figures, state, profile, held.own, held.latest)
      : zeros(size.tail - 1);
  const { rows, tail } = sized(figures, gathered(state, kept), said);
  const taste = zeros(size.width);
  for (const [row, [entry]] of rows) addTo(taste, entry, unpacked(state, "probe", row));
  for (const [row, [entry]] of rows) {
    watch();
    // An item's own part in the taste says nothing of other items, and would waste the bound.
    const own = state.leave_out[0]
      ? addTo([...taste], -entry, unpacked(state, "probe", row))
      : taste;
    rows.set(row, scaled(unit(own), state.leave_out[0] && rows.size === 1 ? 0 : entry));
  }
  return { rows, tail };
}

/** In a short history the latest events count most: they are nearest to what comes next. */
function weighted({ scale }: Figures, profile: Profile): Profile {
  const shortness = Math.min(10 / profile.length, 1) ** 2;
  return places(profile).map((place, at) => ({
    ...profile[at],
    value: interest(scale, profile[at]) * (1 + (3 * shortness) / place),
  }));
}

function gathered({ keys, emphasis }: State, profile: Profile): Map<number, number> {
  return merged(
    profile.map((own) => {
      const row = headRow(keys, own);
      return [row, own.value * (find(keys, own.key) < 0 ? POOLED : 1) * (emphasis?.[row] ?? 1)];
    }),
  );
}

/** The rows at the length that the tail leaves for them. */
function sized({ noise, devices }: Figures, rows: Map<number, number>, said: number[]): Terms {
  const [size, weight] = [
    Math.sqrt(1 - dot(said, said)),
    clamp((200 * noise) / devices, 0.05, 0.3),
  ];
  return {
    rows: atLength(rows, size * Math.sqrt(1 - weight ** 2)),
    tail: [weight * size, ...said],
  };
}

function tallied({ scale }: Figures, state: State, profile: Profile, held: Own, latest: boolean) {
  const person = tasteOf(
    state,
    scale,
    profile.filter((own) => own !== held),
  );
  const [event, own] = [components(state, person, held), new Set(profile.map((each) => each.key))];
  const rivals = rivalsOf(state).map((rival) => ({
    weight: own.has(rival.key) ? 0 : rival.weight,
    lead: addTo(components(state, person, rival), -1, event),
  }));
  return scaled(tally(state, rivals, latest), TALLY_WEIGHT);
}
