/** Integers modulo q = 2^32 − 2^20 + 1, held in doubles, which are exact below 2^53. */
export const MODULUS = 4293918721;

const [GENERATOR, ORDER] = [3925978153, 2 ** 20];

/** For an integer within ±2^52. */
export const reduce = (value: number) => value - Math.floor(value / MODULUS) * MODULUS;

export const multiply = (left: number, right: number) =>
  reduce(reduce(left * (right >>> 16)) * 65536 + left * (right & 65535));

/** The first `count` powers, from the zeroth. */
export function powers(base: number, count: number): Float64Array {
  const table = new Float64Array(count).fill(1);
  for (let at = 1; at < count; at++) table[at] = multiply(table[at - 1], base);
  return table;
}

/**
 * The coefficients of Σ left·right over a gadget's wires, from `gram`, which has
 * Σ left(ω^i)·right(ω^j) at [i, j]. Interpolating both ways gives the products of coefficients.
 */
export function gadgetPolynomial(gram: Float64Array, size: number): Float64Array {
  let root = GENERATOR;
  for (let order = ORDER; order > size; order /= 2) root = multiply(root, root);
  const roots = powers(root, size);
  for (let row = 0; row < size; row++) transform(gram, row * size, 1, roots);
  for (let column = 0; column < size; column++) transform(gram, column, size, roots);

  const reversed = new Int32Array(size);
  for (let i = 1; i < size; i++) reversed[i] = (reversed[i >> 1] >> 1) | ((i & 1) * (size >> 1));
  const sums = new Float64Array(2 * size - 1);
  for (let i = 0; i < size; i++) {
    for (let j = 0; j < size; j++) sums[reversed[i] + reversed[j]] += gram[i * size + j];
  }
  const scale = MODULUS - (MODULUS - 1) / size ** 2;
  return sums.map((each) => multiply(reduce(each), scale));
}

/** The inverse Fourier transform of one row or column, unscaled and in bit-reversed order. */
function transform(values: Float64Array, start: number, stride: number, roots: Float64Array): void {
  const size = roots.length;
  for (let half = size >> 1, step = 1; half; half >>= 1, step <<= 1) {
    for (let first = 0; first < size; first += 2 * half) {
      for (let at = 0; at < half; at++) {
        const low = start + (first + at) * stride;
        const high = low + half * stride;
        const difference = values[low] - values[high];
        values[low] = reduce(values[low] + values[high]);
        values[high] = multiply(difference, roots[(-at * step) & (size - 1)]);
      }
    }
  }
}
