/** A report: shares in a prime field, with a proof that the vector is within the bound. */
import * as v from "valibot";
import { derive, expand, random } from "../crypto/masks.ts";
import { shard } from "../crypto/pine/device.ts";
import { instance } from "../crypto/pine/instance.ts";
import { seal } from "../crypto/sealing.ts";
import { type Bytes, concatBytes, format, utf8 } from "../formats.ts";
import { type Plan, type Round, WIRE } from "./plan.ts";

/** A device's secret for one training, and its seal to the helper. */
export type Credential = { secret: Bytes; seal: Bytes };

const REPORT = format("report", WIRE, v.unknown());

export const vectorBytes = (round: Round) =>
  16 + 128 + instance(round.length, round.bound).leaderBytes;

/** The pinned key keeps the recommender out, and the plan's key whoever takes the pinned one later. */
export async function newCredential(plan: Plan, pinned: Bytes): Promise<Credential> {
  const [secret, info] = [
    random(32),
    (layer: string) => concatBytes(utf8(`hushrec/2 ${layer}`), plan.digest),
  ];
  const inner = await seal(plan.key as Bytes, secret, info("inner"));
  return { secret, seal: await seal(pinned, inner, info("outer")) };
}

export async function report(
  round: Round,
  values: Int32Array,
  credential: Credential,
  nonce = random(16),
  own = random(96),
) {
  const turn = Uint8Array.from(
    round.turn.flatMap((each) => [each >> 24, each >> 16, each >> 8, each]),
  );
  const seed = await derive(credential.secret, utf8("hushrec/2 seed"), turn, nonce);
  const helper = await expand(await derive(seed, utf8("hushrec/2 share")), 128);
  const shares = await shard(values, round.bound, nonce, concatBytes(helper, own));
  const mac = await derive(seed, utf8("hushrec/2 public share"), shares.public);
  const vector = concatBytes(mac.subarray(0, 16), shares.public, shares.leader);
  const ticket = [nonce, credential.seal, new Uint8Array()];
  return {
    nonce,
    bytes: REPORT.encode({ plan: round.plan.digest, turn: round.turn, group: 0, ticket, vector }),
  };
}
