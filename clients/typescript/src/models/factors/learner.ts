import * as v from "valibot";
import { FormatError } from "../../errors.ts";
import { parsed, whole } from "../../formats.ts";
import { clamp, range } from "../../numbers.ts";
import { censusEntries, censusRows, censusShapes } from "../catalogue/census.ts";
import { atLength, headRows } from "../catalogue/head.ts";
import { cap, type Figures, type Learner } from "../learner.ts";
import { factorShapes } from "./tastes.ts";
import { deviceTerms } from "./terms.ts";

const SETTINGS = v.strictObject({ rank: whole(1, 128), rounds: whole(1, 1000) });

const tailLength = (rank: number) => 10 + (rank * (rank + 3)) / 2;

/** A census if the catalogue does not fit; unless warm, two sums without tastes; then the rest. */
export function factors(figures: Figures, settings: unknown): Learner {
  const [{ rank, rounds }, { scale }] = [parsed("settings", SETTINGS, settings), figures];
  if (!scale) throw new FormatError("the plan asks for factors, which needs ratings on a scale");
  const downloadable = Math.floor((16 * cap(figures)) / (clamp(rank + 2, 6, 14) * (18 + rank)));
  const rows = Math.min(headRows(figures, 2 + rank, tailLength(rank)), downloadable);
  const census = Number(rows < figures.items);
  const sizes = range(rounds).map((step) => {
    if (step < census) return { rows: censusRows(figures), width: 1, tail: 0 };
    const used = figures.warm || step >= census + 2 ? rank : 0;
    return { rows, width: 2 + used, tail: tailLength(used) };
  });
  const orders = { gains: [3], length: [], emphasis: [rows], mix: [1 + rank] };
  return {
    sizes,
    shapes: (step) =>
      step < census ? censusShapes(figures) : { ...factorShapes(rows, rank), ...orders },
    terms(step, state, profile) {
      const withTrial = figures.tags > 0 && step === rounds - 1;
      if (step >= census) return deviceTerms(scale, sizes[step], state, profile, withTrial);
      const ones = profile.map((own) => ({ ...own, value: 1 }));
      return { rows: atLength(censusEntries(figures, state, ones), 1), tail: [] };
    },
  };
}
