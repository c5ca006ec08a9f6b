/** What is public about items. */
import * as v from "valibot";
import { FormatError, InputError } from "../errors.ts";
import { format, ndarray } from "../formats.ts";
import { memo, sum } from "../numbers.ts";
import { keyOf, Traits, tagKey } from "./traits.ts";

export type Id = string | number;
export type Ids = Id | readonly Id[];

/** `added` is in seconds since 1970. A withdrawn item is never listed. */
export type Item = {
  id: string;
  title: string;
  tags: string[];
  added: number | null;
  withdrawn: boolean;
};

/** Ids are text: the number 7 means "7". An accent is the same however a keyboard composed it. */
export function asId(value: Id): string {
  if (typeof value === "string" || Number.isSafeInteger(value)) return String(value).normalize();
  throw new InputError(`an id is text or a whole number, not ${String(value)}`);
}

export const asIds = (values: Ids = []) => [values].flat().map(asId);

/** For an id or tag that is about to be kept. */
export function checkedId(value: Id): string {
  const id = asId(value);
  if (id.trim() && !id.includes("\0") && id.length <= 4096) return id;
  throw new InputError(`"${id.slice(0, 40)}" is blank, holds a NUL or is over 4,096 characters`);
}

const texts = v.array(v.string());
const CATALOGUE = format(
  "catalogue",
  2,
  v.tuple([texts, texts, texts, v.nullish(v.tuple([texts, ndarray, ndarray])), v.nullish(ndarray)]),
);

export function readItems(encoded: Uint8Array): Item[] {
  const [ids, titles, gone, tagged, added] = CATALOGUE.decode(encoded);
  const [withdrawn, counts] = [new Set(gone), tagged?.[1].data ?? []];
  const tags = tagged ? Array.from(tagged[2].data, (at) => tagged[0][at]) : [];
  if (sum(counts, Math.abs) !== tags.length || tags.some((tag) => tag === undefined)) {
    throw new FormatError("malformed catalogue: the items' tags do not fit the list of tags");
  }
  let next = 0;
  return ids.map((id, at) => {
    const [first, date] = [next, added?.data[at] ?? NaN];
    next += counts[at] ?? 0;
    const known = { title: titles[at] ?? "", added: Number.isFinite(date) ? date : null };
    return { id, ...known, tags: tags.slice(first, next), withdrawn: withdrawn.has(id) };
  });
}

export class Catalogue {
  readonly withdrawn: number[];
  readonly #positions: Map<string, number>;

  constructor(readonly items: Item[]) {
    this.#positions = new Map(items.map((item, at) => [item.id, at]));
    this.withdrawn = this.where((item) => item.withdrawn);
  }

  /** -1 for an unknown item. */
  position(id: string): number {
    return this.#positions.get(id) ?? -1;
  }

  /** Of the known ones. */
  positions(ids: string[]): number[] {
    return ids.map((id) => this.position(id)).filter((at) => at >= 0);
  }

  where(holds: (item: Item) => boolean): number[] {
    return [...this.items.keys()].filter((at) => holds(this.items[at]));
  }

  readonly traits = memo(() => {
    const names = new Set(this.items.flatMap((item) => item.tags));
    const keys = new Map([...names].map((name) => [name, tagKey(name)]));
    const keyed = (tags: string[]) => tags.map((name) => keys.get(name) as number);
    return new Traits(this.items.map(({ id, tags }) => ({ key: keyOf(id), tags: keyed(tags) })));
  });
}
