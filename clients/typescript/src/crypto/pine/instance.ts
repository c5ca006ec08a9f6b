/** The constants of Pine32HmacSha256Aes128, and the layout that a length and a bound give. */
import { InputError } from "../../errors.ts";

export const CHECKS = 100;
export const MAIN_PROOFS = 5;
export const MAIN_CHUNK = 120;

const bitLength = (number: number) => 32 - Math.clz32(number);

export function instance(length: number, bound: number) {
  if (length > 2 ** 22 || bound > 1883) {
    throw new InputError("a proof covers at most 4,194,304 values, with a bound of at most 1,883");
  }
  const calls = ([2, 4, 8, 16, 32, 64].find((size) => length <= 16 * size ** 2) ?? 128) - 1;
  const normChunk = Math.ceil(length / calls);
  const normSize = 1 << bitLength(Math.ceil(length / normChunk));
  const normBits = bitLength(bound ** 2);
  const reach = 1 << bitLength(Math.ceil((87 * bound) / 10));
  const checkBits = bitLength(reach);
  const flags = 2 * normBits + CHECKS * (checkBits + 1);
  const flagCalls = Math.ceil(flags / MAIN_CHUNK);
  const mainSize = 1 << bitLength(flagCalls + 1);
  const proofs = normChunk + 2 * normSize - 1 + MAIN_PROOFS * (2 * MAIN_CHUNK + 2 * mainSize - 1);
  const leaderBytes = 4 * (length + flags + proofs) + 64;
  const norm = { normChunk, normSize, normBits };
  return { ...norm, bound, reach, checkBits, flags, flagCalls, mainSize, proofs, leaderBytes };
}

export type Pine = ReturnType<typeof instance>;
