/** The little of NumPy that one person's arithmetic needs. */
export type Numbers = ArrayLike<number>;

export const clamp = (value: number, low: number, high: number) =>
  Math.min(Math.max(value, low), high);

export const range = (count: number) => Array.from({ length: count }, (_, at) => at);
export const zeros = (count: number) => new Array<number>(count).fill(0);
export const same = (left: unknown, right: unknown) =>
  JSON.stringify(left) === JSON.stringify(right);

export function sum<T>(list: Iterable<T>, term: (each: T) => number): number {
  let total = 0;
  for (const each of list) total += term(each);
  return total;
}

/** `vector` times as many numbers of `matrix`, from `start` on. */
export function dot(vector: Numbers, matrix: Numbers, start = 0): number {
  let total = 0;
  for (let at = 0; at < vector.length; at++) total += vector[at] * matrix[start + at];
  return total;
}

/** Adds each row of `matrix` times a vector to `result`: the hot loop of a list. */
export function addProduct(
  result: Float64Array,
  matrix: Float32Array,
  given: Numbers,
): Float64Array {
  const [count, vector] = [result.length, Float64Array.from(given)];
  const width = vector.length;
  // Four sums at once, since each addition waits for the one before.
  const quads = count - (count % 4);
  for (let row = 0; row < quads; row += 4) {
    let a = 0;
    let b = 0;
    let c = 0;
    let d = 0;
    for (let column = 0, at = row * width; column < width; column++, at++) {
      const weight = vector[column];
      a += weight * matrix[at];
      b += weight * matrix[at + width];
      c += weight * matrix[at + 2 * width];
      d += weight * matrix[at + 3 * width];
    }
    result[row] += a;
    result[row + 1] += b;
    result[row + 2] += c;
    result[row + 3] += d;
  }
  for (let row = quads; row < count; row++) result[row] += dot(vector, matrix, row * width);
  return result;
}

/** Adds `weight` times as many numbers of `matrix` as `total` has, from `start` on. */
export function addTo(total: number[], weight: number, matrix: Numbers, start = 0): number[] {
  for (let at = 0; at < total.length; at++) total[at] += weight * matrix[start + at];
  return total;
}

export const rowOf = (matrix: Float32Array | Float64Array, row: number, width: number) =>
  matrix.subarray(row * width, (row + 1) * width);

export const scaled = (vector: number[], factor: number) => vector.map((each) => each * factor);

/** At length 1. Zeros stay. */
export const unit = (vector: number[]) => scaled(vector, 1 / (Math.sqrt(dot(vector, vector)) || 1));

/** Of a positive definite matrix, by Gauss and Jordan, which then needs no pivots. */
export function inverse(matrix: number[][]): number[][] {
  const rows = matrix.map((row, i) => [...row, ...row.map((_, j) => Number(i === j))]);
  for (const i of rows.keys()) {
    rows[i] = scaled(rows[i], 1 / rows[i][i]);
    for (const row of rows) if (row !== rows[i]) addTo(row, -row[i], rows[i]);
  }
  return rows.map((row) => row.slice(rows.length));
}

/** `make`, called again only when an argument is another object than last time. */
export function memo<A extends unknown[], T>(make: (...given: A) => T): (...given: A) => T {
  let last: [A, T] | undefined;
  return (...given) => {
    if (!last || last[0].some((each, at) => each !== given[at])) last = [given, make(...given)];
    return last[1];
  };
}
