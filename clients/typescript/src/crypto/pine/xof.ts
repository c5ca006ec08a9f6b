/** All that is derived from seeds: HMAC-SHA256 makes a key and a counter for AES-128-CTR. */
import type { Bytes } from "../../formats.ts";
import { expand, hmac } from "../masks.ts";
import { MODULUS } from "./field.ts";

export const Usage = {
  encodingShare: 1,
  proofShare: 2,
  jointRandomness: 3,
  wireSeeds: 4,
  jointSeed: 6,
  jointPart: 7,
  signs: 8,
  signSeed: 9,
  signPart: 10,
} as const;

export async function stream(count: number, seed: Bytes, usage: number, ...binder: Uint8Array[]) {
  const digest = await hmac(seed, Uint8Array.of(7, 1, 255, 255, 16, 5, 0, usage), ...binder);
  return expand(digest.slice(0, 16), count, digest.slice(16));
}

/** The stream's first `count` words that are below q. One in 4,096 is not. */
export async function words(count: number, seed: Bytes, usage: number, ...binder: number[]) {
  for (let spare = (count >> 11) + 8; ; spare *= 2) {
    const raw = await stream(4 * (count + spare), seed, usage, Uint8Array.from(binder));
    const drawn = new Uint32Array(raw.buffer);
    let kept = 0;
    for (let at = 0; at < drawn.length; at++) if (drawn[at] < MODULUS) drawn[kept++] = drawn[at];
    if (kept >= count) return drawn.subarray(0, count);
  }
}

/** The seed that the leader's part and the helper's fix together. */
export const jointSeed = (usage: number, parts: Bytes) =>
  stream(32, new Uint8Array(32), usage, parts);
