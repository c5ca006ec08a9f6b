/** Matrices of small integers, with one scale for each row. */
import { find, type Trait } from "../../data/traits.ts";
import { addTo, zeros } from "../../numbers.ts";
import type { Shapes, State } from "../learner.ts";

export const packedShapes = (name: string, rows: number, width: number): Shapes => ({
  [name]: [rows, width],
  [`${name}_scales`]: [rows],
});

export function unpacked(arrays: State, name: string, row: number): number[] {
  const scales = arrays[`${name}_scales`];
  const width = arrays[name].length / scales.length;
  return addTo(zeros(width), scales[row], arrays[name], row * width);
}

/** Adds to `row` what an item's tags predict, by the matrix `name`. */
export function addTagged(row: number[], arrays: State, name: string, { tags }: Trait): number[] {
  const [matrix, scales] = [arrays[name], arrays[`${name}_scales`]];
  for (const tag of tags) {
    const at = find(arrays.tags, tag);
    if (at >= 0) addTo(row, scales[at] / Math.sqrt(tags.length), matrix, at * row.length);
  }
  return row;
}
