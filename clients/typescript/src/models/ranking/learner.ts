import * as v from "valibot";
import { parsed, whole } from "../../formats.ts";
import { range } from "../../numbers.ts";
import { censusRows, censusShapes } from "../catalogue/census.ts";
import { headRows } from "../catalogue/head.ts";
import { packedShapes } from "../catalogue/packing.ts";
import { rivalShapes } from "../catalogue/tally.ts";
import { type Figures, type Learner, shaped } from "../learner.ts";
import { COMPONENTS, scoringShapes } from "./scoring.ts";
import { countTerms, tasteTerms } from "./terms.ts";

const SETTINGS = v.strictObject({ rank: whole(1, 512), rounds: whole(1, 200) });
const CANDIDATES = 45;
const LONGEST_TAIL = 1 + 2 * (CANDIDATES + 2);

/** The first sums count the items. Later ones carry tastes, and the last a tally too. */
export function ranking(figures: Figures, settings: unknown): Learner {
  const { rank, rounds } = parsed("settings", SETTINGS, settings);
  const rows = headRows(figures, rank, LONGEST_TAIL);
  const counts = rows < figures.items && rounds > 3 ? 2 : 1;
  const tally = rounds - counts > 1 ? rounds - 1 : -1;
  const sizes = range(rounds).map((step) => ({
    rows: step ? rows : censusRows(figures),
    width: step < counts ? 1 : rank,
    tail: step === tally ? LONGEST_TAIL : 1,
  }));
  return {
    sizes,
    shapes(step) {
      if (step < counts) return step ? { keys: [rows] } : censusShapes(figures);
      const shapes = {
        ...shaped("keys emphasis", rows),
        ...shaped("leave_out testers"),
        ...packedShapes("probe", rows, rank),
      };
      if (step !== tally) return shapes;
      const scoring = scoringShapes(rows, Math.min(figures.tags, 4096), rank);
      return {
        ...shapes,
        ...scoring,
        ...rivalShapes(figures),
        candidates: [CANDIDATES, COMPONENTS],
      };
    },
    terms: (step, state, profile) =>
      step < counts
        ? countTerms(figures, state, profile)
        : tasteTerms(figures, sizes[step], state, profile),
  };
}
