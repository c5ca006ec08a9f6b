/** What the recommender hands to devices. It is signed, and all but the notice is sealed too. */
import * as v from "valibot";
import { unseal } from "../crypto/sealing.ts";
import { verified } from "../crypto/signing.ts";
import { Refusal } from "../errors.ts";
import {
  type Bytes,
  between,
  bytes,
  type Format,
  format,
  hex,
  ndarray,
  type Read,
  utf8,
  whole,
} from "../formats.ts";
import { ARRAYS } from "../models/learner.ts";
import { BLENDS } from "../models/pulse/trending.ts";
import type { Deployment } from "./deployment.ts";
import { TURN, WIRE } from "./plan.ts";

/** In hexadecimal, as in a request's path; empty for none. */
const name = v.pipe(
  v.optional(bytes, new Uint8Array()),
  v.transform((id) => hex(id)),
);

export const NOTICE = format(
  "notice",
  WIRE,
  v.object({
    device: v.string(),
    time: between(0, 1e12),
    rounds: v.pipe(
      v.array(v.object({ plan: bytes, turn: TURN, counted: v.boolean() })),
      v.maxLength(2),
    ),
    model_id: name,
    candidate_id: name,
    trends_id: name,
    shelf: name,
    helper_key: name,
    grant: v.nullable(v.object({ items: whole(), until: v.number() })),
  }),
);
export const ROUND_STATE = format(
  "round-state",
  WIRE,
  v.object({ plan: name, turn: TURN, state: ARRAYS }),
);
export const MODEL = format(
  "published-model",
  WIRE,
  v.object({ version: whole(), model: bytes, id: name }),
);
export const SHELF_CHANGE = format(
  "shelf-change",
  WIRE,
  v.object({ base: name, result: name, difference: bytes }),
);
export const TRENDS = format(
  "trends",
  WIRE,
  v.tuple([
    name,
    v.object({
      keys: ndarray,
      recent: ndarray,
      lasting: ndarray,
      blend: whole(0, BLENDS.length - 1),
      newest: v.number(),
    }),
  ]),
);

export type Notice = Read<typeof NOTICE>;

/** The message inside, if it is from the deployment's recommender. */
export async function opened(
  kind: Pick<Format<unknown>, "kind">,
  data: Bytes,
  keys: Deployment,
): Promise<Bytes> {
  const signed =
    kind === NOTICE ? data : await unseal(keys.model_key, data, utf8("hushrec/1 personal server"));
  const content = signed && (await verified(keys.recommender_key, signed));
  if (content) return content;
  throw new Refusal(
    "key-changed",
    `the ${kind.kind} is damaged, or not from the keys in the deployment file; if they really changed, the app needs the new file`,
  );
}
