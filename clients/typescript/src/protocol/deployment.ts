/** The deployment file: what an app pins, so that no server can talk a device down. */
import { parse } from "smol-toml";
import * as v from "valibot";
import { SCALE } from "../data/scale.ts";
import { FormatError, InputError } from "../errors.ts";
import { between, parsed, whole } from "../formats.ts";
import { costOf } from "./accounting.ts";

const base64 = v.pipe(
  v.string(),
  v.base64(),
  v.transform((text) => Uint8Array.from(atob(text), (each) => each.charCodeAt(0))),
);
const key = v.pipe(base64, v.length(32));

/** `period` and `life` are the limits in μ². */
export const BUDGET = v.pipe(
  v.strictObject({
    epsilon: v.optional(between(0.01, 10_000), 10),
    delta: v.optional(between(1e-15, 0.01), 1e-6),
    days: v.optional(v.pipe(v.number(), v.gtValue(0)), 30),
    lifetime_epsilon: v.optional(between(0, 10_000), 20),
  }),
  v.transform(({ epsilon, delta, days, lifetime_epsilon }) => {
    const lifetimeEpsilon = Math.max(epsilon, lifetime_epsilon);
    return {
      epsilon,
      delta,
      days,
      lifetimeEpsilon,
      period: costOf(epsilon, delta),
      life: costOf(lifetimeEpsilon, delta),
    };
  }),
);

const DEPLOYMENT = v.strictObject({
  format: v.optional(v.literal(2)),
  devices: whole(),
  recommender_key: key,
  model_key: key,
  recommender: v.strictObject({ url: v.pipe(v.string(), v.url()), ca: v.optional(v.string()) }),
  policy: v.strictObject({
    scale: SCALE,
    models: v.optional(v.array(v.string()), ["factors", "ranking"]),
    budget: v.optional(BUDGET, {}),
    min_cohort: v.optional(whole(), 100),
    report_kb: v.optional(whole(24, 2 ** 22), 512),
    allow_exact: v.optional(v.boolean()),
    research: v.optional(v.unknown()),
  }),
  sum: v.strictObject({ name: v.string(), keys: v.array(base64) }),
});

export type Deployment = v.InferOutput<typeof DEPLOYMENT>;
export type Budget = v.InferOutput<typeof BUDGET>;

export function readDeployment(text: string): Deployment {
  let fields: unknown;
  try {
    fields = parse(text.replace(/^\uFEFF/, ""));
  } catch {
    throw new FormatError(
      "`deployment` must be the text of the deployment.toml that `hushrec init` wrote",
    );
  }
  const deployment = parsed("deployment file", DEPLOYMENT, fields);
  const [{ name, keys }, { url }] = [deployment.sum, deployment.recommender];
  if (name !== "proved" || keys.length !== 1 || keys[0].length !== 32) {
    throw new InputError(
      `this device takes the sum "proved" with the helper's key, and the deployment file has "${name}"`,
    );
  }
  const { protocol, hostname } = new URL(url);
  if (
    protocol !== "https:" &&
    !(protocol === "http:" && /^(localhost|127(\.\d+){3}|\[::1])$/.test(hostname))
  ) {
    throw new InputError(`${url} is beyond this machine, so it needs TLS; use https://`);
  }
  return deployment;
}
