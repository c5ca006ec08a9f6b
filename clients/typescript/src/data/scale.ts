/** The public range of ratings. Play counts have none. */
import * as v from "valibot";
import { InputError } from "../errors.ts";
import { between } from "../formats.ts";

export const SCALE = v.nullish(
  v.pipe(
    v.object({
      low: between(-1e15, 1e15),
      high: between(-1e15, 1e15),
      step: v.nullish(v.number(), null),
    }),
    v.check(({ low, high }) => high - low > 1e-9),
  ),
  null,
);

export type Scale = { low: number; high: number; step: number | null };

export const middle = ({ low, high }: Scale) => low + (high - low) / 2;

export function checkedValue(scale: Scale | null, item: string, value: unknown): number {
  const { low, high } = scale ?? { low: 0, high: Number.MAX_VALUE };
  if (typeof value === "number" && value >= low && value <= high) return value;
  const wanted = scale ? `a number on the scale ${low} to ${high}` : "a play count of 0 or more";
  throw new InputError(`${JSON.stringify(value)} for item "${item}" is not ${wanted}`);
}
