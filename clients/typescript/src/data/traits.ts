/** Items and tags by key: how a learner knows them where no catalogue is shared. */
import { sha256 } from "@noble/hashes/sha2.js";
import { utf8 } from "../formats.ts";
import type { Numbers } from "../numbers.ts";

export type Trait = { key: number; tags: number[] };
/** A number for each of some tags. */
export type Leanings = Map<number, number>;

/** The low 53 bits of the SHA-256, read little-endian. */
export function keyOf(id: string): number {
  const digest = new DataView(sha256(utf8(id)).buffer);
  return digest.getUint32(0, true) + (digest.getUint32(4, true) & 0x1fffff) * 2 ** 32;
}

/** No id holds a NUL, so no tag has an item's key. */
export const tagKey = (name: string) => keyOf(`\0${name}`);

const indices = new WeakMap<Numbers, Map<number, number>>();

/** Where `key` is among `keys`; -1 if it is not. */
export function find(keys: Numbers, key: number): number {
  let index = indices.get(keys);
  if (!index) {
    index = new Map(Array.from(keys, (each, at) => [each, at]));
    indices.set(keys, index);
  }
  return index.get(key) ?? -1;
}

/** An item with m tags has the feature 1/√m for each. This is those times `leanings`. */
export function byTags({ tags }: Trait, leanings: Leanings): number {
  let total = 0;
  for (const tag of tags) total += leanings.get(tag) ?? 0;
  return total && total / Math.sqrt(tags.length);
}

/** Many items, with their tags in compressed rows. */
export class Traits {
  readonly keys: number[];
  readonly vocabulary: number[];
  readonly #starts: Int32Array;
  readonly #columns: Int32Array;
  readonly #features: Float64Array;

  constructor(readonly list: Trait[]) {
    const tags = list.flatMap((each) => each.tags);
    this.keys = list.map((each) => each.key);
    this.vocabulary = [...new Set(tags)];
    this.#columns = Int32Array.from(tags, (tag) => find(this.vocabulary, tag));
    this.#features = Float64Array.from(list, ({ tags }) => 1 / Math.sqrt(tags.length || 1));
    this.#starts = new Int32Array(list.length + 1);
    for (const [at, { tags }] of list.entries())
      this.#starts[at + 1] = this.#starts[at] + tags.length;
  }

  /** `byTags` for every item. */
  byTags(leanings: Leanings): Float64Array {
    const [starts, columns, result] = [this.#starts, this.#columns, this.#features.slice()];
    // The last place takes the tags that no item has.
    const dense = new Float64Array(this.vocabulary.length + 1);
    for (const [tag, value] of leanings)
      dense[(find(this.vocabulary, tag) + dense.length) % dense.length] = value;
    for (let item = 0, at = 0; item < result.length; item++) {
      let total = 0;
      for (const end = starts[item + 1]; at < end; at++) total += dense[columns[at]];
      result[item] *= total;
    }
    return result;
  }
}
