/** What a device says in a round, and how loudly. The gate and the ledger bound all of it. */
import { PRIME } from "../../models/catalogue/tally.ts";
import { type Profile, personOf } from "../../models/history.ts";
import { clamp, sum } from "../../numbers.ts";
import type { Budget } from "../deployment.ts";
import { allowance, current, DAY, type Moment } from "../ledger.ts";
import type { Plan, Round } from "../plan.ts";
import type { Books, Marks } from "./books.ts";
import { type Entry, merged } from "./events.ts";
import { type Task, termsOf } from "./reports.ts";

const FRESH_SECONDS = 7 * DAY;
const FIRST_PULSE_SHARE = 1 / 3;
const PULSES_EXPECTED_IN_LIFE = 6;
const UNPACED_LIFE = 1 / 3;

export const wantsFresh = (plan: Plan) => plan.track === "pulse" && plan.pacing === "live";
export const latestOf = (entries: Entry[]) => entries.at(-1)?.number ?? 0;

const trainedBefore = (marks: Marks, plan: Plan) =>
  marks.plan === plan.name ? marks.earlier : marks.training;

/** After a report that was made from the events up to `latest`. */
export function advance(marks: Marks, plan: Plan, latest: number, cost: number): void {
  if (wantsFresh(plan)) {
    Object.assign(marks, {
      pulse: Math.max(latest, marks.pulse),
      pulses: marks.pulses + Math.sign(cost),
    });
  } else if (plan.pacing === "live") {
    Object.assign(marks, {
      earlier: trainedBefore(marks, plan),
      plan: plan.name,
      training: latest,
    });
  }
}

/** What goes to the gate: the terms, the number of items behind them, and the allowance in μ². */
export function said(task: Task, entries: Entry[], books: Books, budget: Budget, now: Moment) {
  const [{ plan }, { scale }] = [task.round, task.round.plan.figures];
  const profile = (some: Entry[]) => personOf(merged(some, scale), task.shelf, scale).profile;
  const isFresh = ({ time, number, dismissed }: Entry) =>
    wantsFresh(plan) &&
    (time ?? -Infinity) > now.own - FRESH_SECONDS &&
    number > books.marks.pulse &&
    !dismissed;
  let rest = profile(entries.filter((each) => !isFresh(each)));
  let fresh = wantsFresh(plan) ? profile(entries.filter(isFresh)) : undefined;
  if (plan.held_out) [rest, fresh] = heldOut(rest, books.marks.salt, plan.held_out);
  const pace = plan.pacing ? paced(task.round, latestOf(entries), books, budget, now) : Infinity;
  const allowed = Math.min(allowance(books.ledger, budget, now), pace);
  const [own, before] = plan.track === "pulse" && fresh ? [fresh, rest] : [rest];
  return { terms: termsOf(task, own, allowed, before), events: own.length, allowed };
}

function paced(
  { plan, cost }: Round,
  latest: number,
  { ledger, marks }: Books,
  budget: Budget,
  now: Moment,
): number {
  const life = Math.max(budget.life - ledger.lifetime, 0);
  if (plan.track === "pulse") {
    // A device that has come often will come often again, so it keeps more back.
    const whole = cost / FIRST_PULSE_SHARE;
    const pulses = current(ledger.debits, budget, now).filter((each) => each.pulse && each.cost);
    const inPeriod =
      (whole - sum(pulses, (each) => each.cost)) / (1 / FIRST_PULSE_SHARE + pulses.length / 10);
    const inLife = (life * whole) / budget.period / (PULSES_EXPECTED_IN_LIFE + marks.pulses);
    return Math.max(Math.min(inPeriod, inLife), 0);
  }
  const news =
    plan.pacing === "live" ? clamp((latest - trainedBefore(marks, plan)) / (latest || 1), 0, 1) : 1;
  return cost * news * Math.min(life / budget.life / (1 - UNPACED_LIFE), 1);
}

/** One event of some devices. It stays the same from training to training, so none sees it. */
function heldOut(profile: Profile, salt: number, share: number): Profile[] {
  const lots = profile.map(({ key }) => ((key % PRIME) * salt) % PRIME);
  const holds = profile.length >= 5 && salt < share * PRIME;
  const least = holds ? lots.reduce((a, b) => Math.min(a, b)) : -1;
  return [false, true].map((held) => profile.filter((_, at) => (lots[at] === least) === held));
}
