/** The shelf is the part of the catalogue that a device lists from. It travels as differences. */
import { Unzlib } from "fflate";
import * as v from "valibot";
import { type Item, readItems } from "../data/catalogue.ts";
import { FormatError } from "../errors.ts";
import { bytes, concatBytes, format, ndarray } from "../formats.ts";
import { sum } from "../numbers.ts";

const DIFFERENCE = format(
  "shelf-difference",
  1,
  v.object({ kept: ndarray, fresh: ndarray, items: bytes }),
);
const MOST_BYTES = 2 ** 27;
const PIECE = 2 ** 15;

export function applied(difference: Uint8Array, old: Item[]): Item[] {
  const { kept, fresh, items } = DIFFERENCE.decode(inflated(difference));
  const sources = [old.filter((_, at) => kept.data[at]), readItems(items)].map((each) =>
    each.reverse(),
  );
  const shelf = Array.from(fresh.data, (flag) => sources[Number(flag > 0)].pop() as Item);
  if (kept.data.length !== old.length || sources.flat().length || !shelf.every(Boolean)) {
    throw new FormatError("the shelf's change does not fit the shelf");
  }
  return shelf;
}

function inflated(data: Uint8Array): Uint8Array {
  const pieces: Uint8Array[] = [];
  const stream = new Unzlib((piece) => pieces.push(piece));
  try {
    for (
      let at = 0;
      at < data.length && sum(pieces, (each) => each.length) <= MOST_BYTES;
      at += PIECE
    ) {
      stream.push(data.subarray(at, at + PIECE), at + PIECE >= data.length);
    }
  } catch {
    throw new FormatError("the shelf's change is not compressed with zlib");
  }
  return concatBytes(...pieces);
}
