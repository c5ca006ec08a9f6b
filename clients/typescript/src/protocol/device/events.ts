/** What a person did, as their device keeps it: single events, numbered in the order of recording. */
import { asIds, checkedId, type Id, type Ids } from "../../data/catalogue.ts";
import { checkedValue, type Scale } from "../../data/scale.ts";
import { watch } from "../../deadline.ts";
import { InputError } from "../../errors.ts";
import type { Event } from "../../models/history.ts";
import { sum } from "../../numbers.ts";
import { slot } from "../store.ts";

/** Its `number` is never used again, even once it is forgotten. */
export type Entry = Event & { number: number };
export type Log = { entries: Entry[]; last: number; mergeAt: number };
export type Given = {
  item: Id;
  value?: number;
  time?: number | null;
  tags?: Ids;
  dismissed?: boolean;
};

/** At least this many of the latest stay single. Older ones are merged, item by item. */
const SINGLE_EVENTS = 5000;

export const LOG = slot<Log>("events", () => ({
  entries: [],
  last: 0,
  mergeAt: 2 * SINGLE_EVENTS,
}));

export function checked(
  { time = null, dismissed = false, ...given }: Given,
  scale: Scale | null,
): Entry {
  const [item, tags] = [checkedId(given.item), [...new Set(asIds(given.tags).map(checkedId))]];
  if (tags.length > 1000)
    throw new InputError("an item has at most 1,000 tags; leave out the rarest");
  if (time !== null && !(typeof time === "number" && Math.abs(time) < 1e11)) {
    throw new InputError(`${time} is not a time in seconds; divide milliseconds by 1,000`);
  }
  const value = dismissed ? 0 : checkedValue(scale, item, given.value);
  return { number: 0, item, value, time, tags, dismissed };
}

/** The same history in fewest entries: each item's value, and its dismissal if that holds. */
export function merged(entries: Entry[], scale: Scale | null): Entry[] {
  const [values, dismissals] = [new Map<string, Entry>(), new Map<string, Entry>()];
  for (const entry of [...entries].sort((a, b) => (a.time ?? -1e300) - (b.time ?? -1e300))) {
    watch();
    const earlier = values.get(entry.item) ?? { value: 0, tags: [] };
    if (entry.dismissed) dismissals.set(entry.item, entry);
    else {
      dismissals.delete(entry.item);
      const [value, tags] = [
        entry.value + (scale ? 0 : earlier.value),
        entry.tags.length ? entry.tags : earlier.tags,
      ];
      values.set(entry.item, { ...entry, value, tags });
    }
  }
  return [...values.values(), ...dismissals.values()].sort((a, b) => a.number - b.number);
}

export const rated = (log: Log, scale: Scale | null) =>
  merged(log.entries, scale).filter((each) => !each.dismissed);

/** The log with only the entries `kept`, and then the `fresh` ones under new numbers. */
export function extended(log: Log, kept: Entry[], fresh: Entry[], scale: Scale | null): Log {
  const before = Math.max(log.last, kept.at(-1)?.number ?? 0);
  const [all, last] = [
    kept.concat(fresh.map((each, at) => ({ ...each, number: before + 1 + at }))),
    before + fresh.length,
  ];
  if (all.length <= log.mergeAt) return { ...log, entries: all, last };
  const entries = merged(all.slice(0, -SINGLE_EVENTS), scale).concat(all.slice(-SINGLE_EVENTS));
  return { entries, last, mergeAt: 2 * entries.length };
}

/** Without a time it happens `now`, and after the item's other events on any clock. */
export function added(log: Log, entry: Entry, now: number, scale: Scale | null): Log {
  const own = log.entries.filter((each) => each.item === entry.item);
  if (!scale) checkedValue(null, entry.item, entry.value + sum(own, (each) => each.value));
  const time = entry.time ?? own.reduce((latest, each) => Math.max(latest, each.time ?? now), now);
  return extended(log, log.entries, [{ ...entry, time }], scale);
}

/** Each takes the place of its item's ratings or plays, unless it says nothing new. */
export function withValues(log: Log, given: Entry[], scale: Scale | null): Log {
  const fresh = new Map(given.map((each) => [each.item, each]));
  for (const { item, value, time, tags } of rated(log, scale)) {
    const entry = fresh.get(item);
    if (entry?.value === value && (entry.time ?? time) === time) fresh.delete(item);
    else if (entry) fresh.set(item, { ...entry, tags });
  }
  const kept = log.entries.filter((each) => each.dismissed || !fresh.has(each.item));
  return extended(log, kept, [...fresh.values()], scale);
}
