/** The pulse: each device adds its fresh events to buckets, and then its tally. */
import * as v from "valibot";
import { parsed } from "../../formats.ts";
import { clamp, scaled } from "../../numbers.ts";
import { atLength, merged } from "../catalogue/head.ts";
import { cap, type Figures, type Learner } from "../learner.ts";
import { BLENDS } from "./trending.ts";

const SETTINGS = v.strictObject({
  counts: v.optional(v.boolean(), true),
  models: v.optional(v.boolean(), false),
  since: v.optional(v.number(), 0),
});
const LEADS_LENGTH = 0.15;
const LEAD = 5;

export function pulse(figures: Figures, settings: unknown): Learner {
  const { counts, models, since } = parsed("settings", SETTINGS, settings);
  const scales = counts
    ? [0.15, 0.07, 0.15, 0.12, ...(models ? [0.2, 0.8, 0.15] : [0, 0, 0])]
    : [0.35, 0, 0, 0.35, 0.5, 0.6, 0.35];
  const length = scales.length + BLENDS.length;
  const rows = counts ? clamp(8 * figures.items, 1024, Math.min(16_384, cap(figures) - length)) : 0;
  return {
    since,
    sizes: [{ rows, width: 1, tail: length }],
    shapes: () => ({ unused: [] }),
    terms(_, state, profile, tally = [1]) {
      const tail = scales.map((scale, at) => scale * (tally[at] ?? 0));
      const leads = BLENDS.map((_, at) => (counts ? 0.3 : 0) * (tally[scales.length + at] ?? 0));
      const excess = Math.max(Math.hypot(...leads) / LEADS_LENGTH, 1);
      // Most devices have no lead to tell, so only those that do make room for it.
      const taken = Math.hypot(
        ...scales.map((scale, at) => (at === LEAD ? tail[at] : scale)),
        LEADS_LENGTH,
      );
      const buckets = Math.max(rows - Math.trunc(clamp(state.unused[0], 0, 256)), 1);
      const counted = merged(counts ? profile.map(({ key }) => [key % buckets, 1]) : []);
      return {
        rows: atLength(counted, Math.sqrt(1 - taken ** 2)),
        tail: [...tail, ...scaled(leads, 1 / excess)],
      };
    },
  };
}
