/** The head: the items that get rows of their own, and the tags whose rows pool the rest. */
import { find, type Trait } from "../../data/traits.ts";
import { watch } from "../../deadline.ts";
import { cap, type Figures } from "../learner.ts";

export const headRows = (figures: Figures, width: number, tail: number) =>
  Math.max(Math.min(figures.items, Math.floor((cap(figures) - tail) / width)), 1);

/** The item's own row; or else the last row among its tags', which is the rarest; or -1. */
export function headRow(head: Float64Array, { key, tags }: Trait): number {
  watch();
  const own = find(head, key);
  return own >= 0 ? own : Math.max(-1, ...tags.map((tag) => find(head, tag)));
}

/** Values by row. Those of one row add up, and row -1 is dropped. */
export function merged(entries: number[][]): Map<number, number> {
  const rows = new Map<number, number>();
  for (const [row, value] of entries) if (row >= 0) rows.set(row, (rows.get(row) ?? 0) + value);
  watch();
  return rows;
}

/** Rows of one value each, which together have this length. */
export function atLength(rows: Map<number, number>, length: number): Map<number, number[]> {
  let square = 0;
  for (const value of rows.values()) square += value ** 2;
  return new Map(
    [...rows].map(([row, value]) => [row, [(length * value) / Math.sqrt(square || 1)]]),
  );
}
