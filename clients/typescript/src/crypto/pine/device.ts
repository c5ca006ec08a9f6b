/** The device's step of PINE: docs/reference/proofs.md specifies the bytes. */
import { InputError } from "../../errors.ts";
import { type Bytes, concatBytes } from "../../formats.ts";
import { range } from "../../numbers.ts";
import { gadgetPolynomial, MODULUS, multiply, powers, reduce } from "./field.ts";
import { CHECKS, instance, MAIN_CHUNK, MAIN_PROOFS, type Pine } from "./instance.ts";
import { project } from "./projections.ts";
import { jointSeed, stream, Usage, words } from "./xof.ts";

/** Share and prove a vector. The first 128 of the 224 bytes of `rand` are the helper's share. */
export async function shard(vector: Int32Array, bound: number, nonce: Bytes, rand: Bytes) {
  const [pine, { length }] = [instance(vector.length, bound), vector];
  const square = squared(vector);
  if (square > bound ** 2) throw new InputError("the vector is over the bound; clip it first");
  const seeds = range(7).map((at) => rand.slice(32 * at, 32 * at + 32));
  const [helper, helperProofs, wires] = await Promise.all([
    words(length + pine.flags, seeds[0], Usage.encodingShare, 1),
    words(pine.proofs, seeds[1], Usage.proofShare, 1, MAIN_PROOFS, 1),
    words(pine.normChunk + MAIN_PROOFS * 2 * MAIN_CHUNK, seeds[6], Usage.wireSeeds, 1, MAIN_PROOFS),
  ]);
  const leader = new Uint32Array(length + pine.flags);
  subtract(leader, vector, helper);

  /** Share the flags so far, and commit to both shares up to their end. */
  async function commit(flags: number[], usage: number, ...blinds: Bytes[]): Promise<Bytes> {
    subtract(leader.subarray(length), Int32Array.from(flags), helper.subarray(length));
    const parts = [leader, helper].map((share, server) => {
      const shared = new Uint8Array(share.buffer, 0, 4 * (length + flags.length));
      return stream(32, blinds[server], usage, Uint8Array.of(server), nonce, shared);
    });
    return concatBytes(...(await Promise.all(parts)));
  }

  const flags = [square, bound ** 2 - square].flatMap((each) => bits(each, pine.normBits));
  const signParts = await commit(flags, Usage.signPart, seeds[4], seeds[2]);
  const signSeed = await jointSeed(Usage.signSeed, signParts);
  const signs = await stream(CHECKS * Math.ceil(length / 4), signSeed, Usage.signs);
  for (const projection of project(signs, vector)) {
    flags.push(...bits(reduce(projection + pine.reach - 1), pine.checkBits), 1);
  }
  const jointParts = await commit(flags, Usage.jointPart, seeds[5], seeds[3]);
  const seed = await jointSeed(Usage.jointSeed, jointParts);
  const joint = await words(3 * MAIN_PROOFS, seed, Usage.jointRandomness, MAIN_PROOFS);

  const normSeeds = wires.subarray(0, pine.normChunk);
  const proofs = [...normSeeds, ...normPolynomial(pine, normSeeds, vector)];
  for (const proof of range(MAIN_PROOFS)) {
    const own = wires.subarray(pine.normChunk + 2 * MAIN_CHUNK * proof).slice(0, 2 * MAIN_CHUNK);
    proofs.push(...own, ...mainPolynomial(pine, own, flags, joint[3 * proof]));
  }
  const leaderProofs = helperProofs.map((each, at) => reduce(proofs[at] - each));
  const shares = [leader, leaderProofs].map((each) => new Uint8Array(each.buffer));
  return {
    public: concatBytes(signParts, jointParts),
    leader: concatBytes(...shares, seeds[4], seeds[5]),
  };
}

const bits = (number: number, width: number) => range(width).map((at) => (number >>> at) & 1);

function squared(vector: Int32Array): number {
  let total = 0;
  for (let at = 0; at < vector.length; at++) total += vector[at] * vector[at];
  return total;
}

function subtract(into: Uint32Array, values: Int32Array, shares: Uint32Array): void {
  for (let at = 0; at < values.length; at++) into[at] = reduce(values[at] - shares[at] + MODULUS);
}

/** The bound keeps these sums exact: two rows give at most 2^22, and a row and seeds 2^51. */
function normPolynomial(pine: Pine, seeds: Uint32Array, vector: Int32Array): Float64Array {
  const { normChunk: chunk, normSize: size } = pine;
  const rows = new Float64Array(size * chunk);
  rows.set(seeds);
  rows.set(vector, chunk);
  const gram = new Float64Array(size * size);
  for (let i = 0; i < size; i += 2) {
    for (let j = i; j < size; j += 2) fourProducts(rows, chunk, i, j, gram, size);
  }
  gram[0] = seeds.reduce((total, each) => reduce(total + multiply(each, each)), 0);
  return gadgetPolynomial(gram, size);
}

/** Rows i and i + 1 times rows j and j + 1, which reads each value half as often. */
function fourProducts(
  rows: Float64Array,
  chunk: number,
  i: number,
  j: number,
  gram: Float64Array,
  size: number,
): void {
  let [aa, ab, ba, bb] = [0, 0, 0, 0];
  for (let left = i * chunk, right = j * chunk, end = left + chunk; left < end; left++, right++) {
    const a = rows[left];
    const b = rows[left + chunk];
    aa += a * rows[right];
    ba += b * rows[right];
    ab += a * rows[right + chunk];
    bb += b * rows[right + chunk];
  }
  for (const [at, total] of [aa, ab, ba, bb].entries()) {
    const [row, column] = [i + (at >> 1), j + (at & 1)];
    gram[row * size + column] = gram[column * size + row] = reduce(total);
  }
}

/** The left wires hold r^i·flag and an honest gap, 0. The right ones hold flag − 1, and 1. */
function mainPolynomial(pine: Pine, seeds: Uint32Array, flags: number[], base: number) {
  const size = pine.mainSize;
  const [left, right] = range(2).map(() => new Float64Array(size * MAIN_CHUNK));
  for (const [at, seed] of seeds.entries()) (at % 2 ? right : left)[at >> 1] = seed;
  const scales = powers(base, flags.length);
  for (let at = 0; at < flags.length; at++) {
    left[MAIN_CHUNK + at] = scales[at] * flags[at];
    right[MAIN_CHUNK + at] = (1 - flags[at]) * (MODULUS - 1);
  }
  const lastCall = (pine.flagCalls + 1) * MAIN_CHUNK;
  right.fill(1, lastCall, lastCall + CHECKS);
  const gram = new Float64Array(size * size).map((_, at) => {
    const [row, column] = [Math.floor(at / size) * MAIN_CHUNK, (at % size) * MAIN_CHUNK];
    let total = 0;
    for (let k = 0; k < MAIN_CHUNK; k++) total += multiply(left[row + k], right[column + k]);
    return reduce(total);
  });
  return gadgetPolynomial(gram, size);
}
