/** What a device has spent, in μ². It follows the ratings, so it is as secret as they are. */
import { sum } from "../numbers.ts";
import type { Budget } from "./deployment.ts";

export const DAY = 86_400;

/** A time by the device's `own` clock, and by the one that the recommender `signed`. */
export type Moment = { own: number; signed: number };
export type Debit = Moment & { cost: number; pulse: boolean };
export type Ledger = { lifetime: number; debits: Debit[]; revision: number };

/** Those that both clocks do not call expired. None may last longer for a date in the future. */
export function current<T extends Moment>(dated: T[], budget: Budget, now: Moment): T[] {
  return dated
    .filter(({ own, signed }) => Math.min(now.own - own, now.signed - signed) < budget.days * DAY)
    .map((each) => ({
      ...each,
      own: Math.min(each.own, now.own),
      signed: Math.min(each.signed, now.signed),
    }));
}

export const recent = (ledger: Ledger, budget: Budget, now: Moment) =>
  sum(current(ledger.debits, budget, now), (debit) => debit.cost);

export const allowance = (ledger: Ledger, budget: Budget, now: Moment) =>
  Math.max(Math.min(budget.period - recent(ledger, budget, now), budget.life - ledger.lifetime), 0);

/** Zeros get a debit too, so that the record's size tells nothing. */
export function charge(ledger: Ledger, cost: number, now: Moment, pulse: boolean): void {
  ledger.lifetime += cost;
  ledger.debits.push({ ...now, cost, pulse });
  ledger.revision++;
}

/** Merge the debits, whose dates and sizes tell of the ratings, for one more period. */
export function blur(ledger: Ledger, budget: Budget, now: Moment): void {
  ledger.debits = [{ ...now, cost: recent(ledger, budget, now), pulse: false }];
  ledger.revision++;
}
