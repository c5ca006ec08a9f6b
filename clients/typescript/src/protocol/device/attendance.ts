/** The rounds that a device has joined, zeros included. This is public, and the ledger is not. */
import { Refusal } from "../../errors.ts";
import { sum } from "../../numbers.ts";
import type { Budget } from "../deployment.ts";
import type { Moment } from "../ledger.ts";
import { ROUNDING, type Round } from "../plan.ts";

/** For one plan. `cost` is the most that it can have cost, and `values` its longest report. */
export type Account = Moment & {
  plan: string;
  cost: number;
  rounds: number[];
  live: boolean;
  values: number;
};

/** In 30 days: several times what an honest recommender asks for. */
const LIVE_REPORTS = 240;
const LIVE_VALUES = 2 ** 24;

/** Refuse a round on public grounds alone. */
export function admit(accounts: Account[], { plan, cost, number }: Round, budget: Budget): void {
  if (plan.pacing === "live" && plan.whole <= budget.period * ROUNDING) {
    // A live plan costs far less than its μ², so it is reports and bytes that are counted.
    const [live, months] = [accounts.filter((each) => each.live), Math.max(budget.days / 30, 1)];
    const [reports, values] = [
      sum(live, (each) => each.rounds.length),
      sum(live, (each) => each.rounds.length * each.values),
    ];
    if (reports >= LIVE_REPORTS * months || values >= LIVE_VALUES * months) {
      throw new Refusal("over-budget", "this device has sent all that it will in one period");
    }
  } else {
    const promised = sum(accounts, (each) =>
      each.live || each.plan === plan.name ? 0 : each.cost,
    );
    if (promised + plan.whole > budget.period * ROUNDING) {
      throw new Refusal(
        "over-budget",
        "the training costs more than this device has left in this period; it joins when enough has expired",
      );
    }
  }
  const own = accounts.find((each) => each.plan === plan.name);
  if (!own) return;
  if (
    own.cost + cost > plan.whole * ROUNDING ||
    own.rounds.includes(number) ||
    own.rounds.length >= (plan.joins ?? plan.maxRounds)
  ) {
    throw new Refusal("already-joined", "this device has done its part; it joins the next");
  }
}

/** The plan's account, which is opened if there is none. */
export function accountOf(accounts: Account[], plan: string, now: Moment): Account {
  const own = accounts.find((each) => each.plan === plan);
  return (
    own ??
    accounts[accounts.push({ ...now, plan, cost: 0, rounds: [], live: false, values: 0 }) - 1]
  );
}

export function enter(accounts: Account[], round: Round, now: Moment): void {
  const own = accountOf(accounts, round.plan.name, now);
  Object.assign(own, now, {
    live: round.plan.pacing === "live",
    values: Math.max(own.values, round.length),
  });
  own.cost += round.cost;
  own.rounds.push(round.number);
}
