/** A device's part in a round: vet what the recommender asks, then answer whatever happens. */
import { encode } from "@msgpack/msgpack";
import { sha256 } from "@noble/hashes/sha2.js";
import type { Catalogue } from "../../data/catalogue.ts";
import { FormatError, Refusal } from "../../errors.ts";
import { hex } from "../../formats.ts";
import { factors } from "../../models/factors/learner.ts";
import type { Profile } from "../../models/history.ts";
import { type Arrays, fitted, type Learner, type State, type Terms } from "../../models/learner.ts";
import { pulse } from "../../models/pulse/learner.ts";
import { type Lists, tally } from "../../models/pulse/tally.ts";
import { ranking } from "../../models/ranking/learner.ts";
import { same, scaled, zeros } from "../../numbers.ts";
import type { Deployment } from "../deployment.ts";
import { type Plan, type Round, roundOf } from "../plan.ts";
import { vectorBytes } from "../proved.ts";

/** A round with all its public input, which is validated before any rating is read. */
export type Task = {
  round: Round;
  learner: Learner;
  state: State;
  shelf: Catalogue;
  lists?: Lists;
};

const ENVELOPE_BYTES = 300;

/** The plan's learner, unless the plan is weaker than the file. Keys may be rotating. */
export function vetPlan(plan: Plan, { policy, sum }: Deployment, offeredKey: string): Learner {
  const refusal = (what: string) =>
    new Refusal(
      "not-allowed",
      `the recommender asks for ${what}, which this device does not allow`,
    );
  if (!(plan.mu && plan.figures.noise)) throw refusal("answers without noise");
  if (plan.sum !== sum.name) throw refusal(`the sum "${plan.sum.slice(0, 40)}"`);
  if (
    ![hex(plan.keys), offeredKey].includes(hex(sha256(encode(sum.keys)))) ||
    plan.groups !== 1 ||
    plan.colluders !== null
  ) {
    throw new Refusal(
      "key-changed",
      "the plan names other keys than the deployment file; if they really changed, the app needs the new file",
    );
  }
  const make = new Map(Object.entries({ factors, ranking, pulse })).get(plan.model);
  const isPulse = make === pulse && plan.track === "pulse";
  if (!make || !(isPulse || policy.models.includes(plan.model)))
    throw refusal(`the model "${plan.model.slice(0, 40)}"`);
  if (!same(plan.figures.scale, policy.scale)) throw refusal("another rating scale");
  if (plan.min_cohort < policy.min_cohort) throw refusal(`cohorts as small as ${plan.min_cohort}`);
  const largest = Math.max(...plan.steps.map((_, at) => vectorBytes(roundOf(plan, [at, at, 100]))));
  if (largest + ENVELOPE_BYTES > policy.report_kb * 1024)
    throw refusal(`reports of over ${policy.report_kb} KiB`);
  const learner = make(plan.figures, plan.settings);
  if (
    !same(
      plan.steps.map(({ rows, width, tail }) => ({ rows, width, tail })),
      learner.sizes,
    ) ||
    plan.key?.length !== 32
  ) {
    throw new FormatError(
      "the plan's rounds do not fit its model, or it has no key; the app may need an update",
    );
  }
  return learner;
}

/** Tiny numbers become 0. They lead to subnormal ones, on which a processor is slow. */
export function checkedState(arrays: Arrays, learner: Learner, round: Round): State {
  const state = Object.entries(fitted("state", arrays, learner.shapes(round.turn[1])));
  return Object.fromEntries(
    state.map(([name, data]) => [name, data.map((each) => (Math.abs(each) < 1e-12 ? 0 : each))]),
  );
}

/** A pulse's profile holds the fresh events, and is tallied against the history `before`. */
export function termsOf(
  { round, learner, state, lists }: Task,
  profile: Profile,
  allowed: number,
  before?: Profile,
): Terms {
  if (!profile.length) return { rows: new Map(), tail: zeros(round.step.tail) };
  const { rows, tail } = learner.terms(
    round.turn[1],
    state,
    profile,
    lists && before && tally(lists, before, profile),
  );
  // The whole vector is weighed, so that its weight does not depend on its length.
  const weight = round.plan.pacing ? Math.sqrt(Math.min(allowed / round.cost, 1)) : 1;
  return {
    rows: new Map([...rows].map(([row, own]) => [row, scaled(own, weight)])),
    tail: scaled(tail, weight),
  };
}
