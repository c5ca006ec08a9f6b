import { CHECKS } from "./instance.ts";

const BLOCK = 256;

/**
 * The vector times 100 rows of signs. Four bits are the signs of two values, so they pick one of
 * 16 sums, which all rows share. No index depends on a value.
 */
export function project(signs: Uint8Array, vector: Int32Array): Int32Array {
  const width = signs.length / CHECKS;
  const padded = new Int32Array(4 * (width + BLOCK));
  padded.set(vector);
  const [projections, sums] = [new Int32Array(CHECKS), new Int32Array(32 * BLOCK)];
  for (let first = 0; first < width; first += BLOCK) {
    tabulate(padded, 4 * first, sums);
    const count = Math.min(BLOCK, width - first);
    for (let check = 0; check < CHECKS; check++) {
      projections[check] += picked(signs, check * width + first, count, sums);
    }
  }
  return projections;
}

function tabulate(values: Int32Array, start: number, sums: Int32Array): void {
  for (let at = 0, from = start; at < sums.length; from += 2) {
    for (let bits = 0; bits < 4; bits++, at += 4) {
      const second = ((bits & 1) + (bits >> 1) - 1) * values[from + 1];
      sums[at] = second - values[from];
      sums[at + 1] = sums[at + 2] = second;
      sums[at + 3] = second + values[from];
    }
  }
}

function picked(signs: Uint8Array, start: number, count: number, sums: Int32Array): number {
  let total = 0;
  for (let at = 0; at < count; at++) {
    const octet = signs[start + at];
    total = (total + sums[(at << 5) | (octet & 15)] + sums[(at << 5) | 16 | (octet >> 4)]) | 0;
  }
  return total;
}
