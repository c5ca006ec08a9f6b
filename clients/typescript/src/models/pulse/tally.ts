/** How well several lists would have foreseen events that none of them has seen. */
import { find } from "../../data/traits.ts";
import { watch } from "../../deadline.ts";
import { range, sum, zeros } from "../../numbers.ts";
import { Untrained } from "../catalogue/untrained.ts";
import type { Profile } from "../history.ts";
import type { Model } from "../model.ts";
import { BLENDS, Trending } from "./trending.ts";

/** Both are over the same shelf. The candidate may have seen the events up to `since`. */
export type Lists = { served: Model; candidate?: Model; since: number };

/** Weight, richness, three lists' gains, the candidate's lead and its square; each blend's lead. */
export function tally(
  { served, candidate, since }: Lists,
  before: Profile,
  fresh: Profile,
): number[] {
  const events = fresh.slice(0, 10);
  const barred = [...served.catalogue.withdrawn, ...before.map((own) => own.position)];
  const mean = (each: number[]) => sum(each, Number) / events.length;
  function gains(given: Float64Array): number[] {
    const scores = given.slice();
    for (const at of barred) if (at >= 0) scores[at] = -Infinity;
    return events.map(({ position }) => gain(scores, scores[position] ?? -Infinity));
  }

  let [leads, shown, model, popular] = [BLENDS.length, 0, events.length, 0].map(zeros);
  if (served instanceof Trending) {
    const blends = range(served.blends).map(served.blended(before)).map(gains);
    [shown, model, popular] = [
      blends[served.blend],
      blends[BLENDS.length - 1] ?? model,
      gains(served.lasting()),
    ];
    leads = leads.map((_, at) => (blends[at] ? mean(blends[at]) - mean(shown) : 0));
  } else {
    const trained = !(served instanceof Untrained);
    const { keys } = (trained ? served : (candidate ?? served)).arrays;
    const rows = served.catalogue.traits().keys.map((key) => find(keys, key));
    shown = gains(served.scores(before));
    model = trained ? shown : model;
    popular = gains(Float64Array.from(rows, (row) => (row < 0 ? -Infinity : -row)));
  }
  const tried = candidate ? gains(candidate.scores(before)) : model;
  const lead = mean(
    events.map(({ time }, at) => ((time ?? Infinity) < since ? 0 : tried[at] - model[at])),
  );
  const richness = Math.min((before.length + fresh.length) / 20, 1);
  return [1, richness, ...[shown, popular, model].map(mean), lead, lead ** 2, ...leads];
}

/** A tie counts against the event, so that a list which knows nothing gains nothing. */
function gain(scores: Float64Array, own: number): number {
  watch();
  let rank = 0;
  for (let at = 0; at < scores.length; at++) rank += Number(scores[at] >= own);
  return own > -Infinity && rank <= 10 ? 1 / Math.log2(rank + 1) : 0;
}
