/** A plan is all that is public about one training. Each role derives noise and cost from it. */
import { sha256 } from "@noble/hashes/sha2.js";
import * as v from "valibot";
import { FormatError } from "../errors.ts";
import { type Bytes, between, bytes, format, hex, whole } from "../formats.ts";
import { FIGURES } from "../models/learner.ts";

export const WIRE = 2;
/** Shares of a budget are floats, whose sum may overshoot by this factor. */
export const ROUNDING = 1 + 1e-9;

const MAX_COHORT = 2_000_000;
const NOISY_PRECISION = 10;
const NOISY_LIMIT = (4_293_918_721 - 1) / 2;
const LARGEST_SIGMAS = 15;

/** The round's number, the step that it sums, and the percentage of that step's share. */
export const TURN = v.strictTuple([whole(), whole(), whole(1, 100)]);
export type Turn = v.InferOutput<typeof TURN>;

const STEP = v.object({
  rows: whole(),
  width: whole(),
  tail: whole(),
  share: between(0, ROUNDING),
  bound: between(1e-6, 1e15),
  precision: whole(1, 52),
});

const PLAN = format(
  "plan",
  WIRE,
  v.strictObject({
    nonce: bytes,
    model: v.string(),
    settings: v.unknown(),
    figures: FIGURES,
    catalogue: bytes,
    steps: v.pipe(v.array(STEP), v.minLength(1), v.maxLength(1000)),
    sum: v.string(),
    keys: bytes,
    groups: whole(1, 1000),
    colluders: v.nullable(whole(0, MAX_COHORT)),
    mu: v.nullable(between(1e-6, 1e3)),
    joins: v.nullable(whole(1, 1000)),
    min_cohort: whole(1, MAX_COHORT),
    max_cohort: whole(1, MAX_COHORT),
    track: v.optional(v.picklist(["training", "pulse"]), "training"),
    pacing: v.optional(v.picklist(["", "schedule", "live"]), ""),
    held_out: v.optional(between(0, 1), 0),
    key: v.optional(bytes),
    verification: v.optional(bytes),
  }),
);

/** A plan is named by its bytes as they came. `whole` is its μ², and 0 for exact sums. */
export function readPlan(encoded: Bytes) {
  const [plan, digest] = [PLAN.decode(encoded), sha256(encoded)];
  return {
    ...plan,
    digest,
    name: hex(digest),
    whole: (plan.mu ?? 0) ** 2,
    maxRounds: 2 * plan.steps.length + 2,
  };
}

/** One release of one step's sum, with noise. `cost` is μ² for a vector as long as `bound`. */
export function roundOf(plan: Plan, turn: Turn) {
  const [[number, at, percent], step] = [turn, plan.steps[turn[1]]];
  if (!step || number < at || number >= plan.maxRounds) {
    throw new FormatError(`the plan has no round ${number} with step ${at}`);
  }
  const [length, bound] = [step.rows * step.width + step.tail, 2 ** step.precision];
  const cost = (plan.whole * (plan.joins ? 1 / plan.joins : step.share) * percent) / 100;
  const sigma = bound / Math.sqrt(cost);
  const limit = plan.max_cohort * bound + Math.ceil(2 * LARGEST_SIGMAS * sigma);
  const sound =
    step.precision <= NOISY_PRECISION && step.share >= 1e-9 && plan.min_cohort <= plan.max_cohort;
  if (!(sound && sigma <= 2 ** 24 && limit <= NOISY_LIMIT)) {
    throw new FormatError("the plan's grid, noise or cohort is outside the protocol's limits");
  }
  return { plan, turn, number, step, length, bound, cost };
}

export type Plan = ReturnType<typeof readPlan>;
export type Round = ReturnType<typeof roundOf>;
