/** A person's move to a new device: events and ledger travel together, and the old one retires. */
import { hexToBytes } from "@noble/hashes/utils.js";
import * as v from "valibot";
import type { Scale } from "../../data/scale.ts";
import { InputError } from "../../errors.ts";
import { between, bytes, format, hex, type Read, whole } from "../../formats.ts";
import { same, sum } from "../../numbers.ts";
import type { Records } from "../store.ts";
import { accountOf } from "./attendance.ts";
import { BOOKS, type Books } from "./books.ts";
import { checked, type Entry, extended, LOG, type Log } from "./events.ts";
import { latestOf } from "./pacing.ts";

const [cost, time, serial, flag] = [
  between(0, 1e15),
  between(-1e15, 1e15),
  whole(0, 2 ** 52),
  v.boolean(),
];
const EXPORT = format(
  "export",
  1,
  v.object({
    scale: v.nullable(v.tuple([time, time])),
    events: v.array(
      v.tuple([serial, v.string(), v.number(), v.nullable(time), v.array(v.string()), flag]),
    ),
    marks: v.tuple([serial, serial, serial, whole(), whole(1, 2 ** 26 - 1), bytes]),
    spent: v.record(v.string(), v.pipe(v.array(cost), v.length(3))),
    debits: v.array(v.tuple([time, time, cost, flag])),
    plans: v.array(v.tuple([bytes, time, time, cost, v.array(whole()), flag, whole()])),
  }),
);
type Export = Read<typeof EXPORT>;

const ends = (scale: Scale | null): Export["scale"] => scale && [scale.low, scale.high];

export async function moveOut(records: Records, scale: Scale | null): Promise<Uint8Array> {
  const [books, { entries }] = [await records.edit(BOOKS), await records.get(LOG)];
  const { pulse, training, earlier, pulses, salt, plan } = books.marks;
  books.retired = true;
  return EXPORT.encode({
    scale: ends(scale),
    events: entries.map((each) => [
      each.number,
      each.item,
      each.value,
      each.time,
      each.tags,
      each.dismissed,
    ]),
    marks: [pulse, training, earlier, pulses, salt, hexToBytes(plan)],
    spent: byDevice(books),
    debits: books.ledger.debits.map((each) => [each.own, each.signed, each.cost, each.pulse]),
    plans: books.accounts.map((each) => [
      hexToBytes(each.plan),
      each.own,
      each.signed,
      each.cost,
      each.rounds,
      each.live,
      each.values,
    ]),
  });
}

/** Add what the export has and this device lacks. Returns how many events that is. */
export async function moveIn(
  records: Records,
  scale: Scale | null,
  exported: Uint8Array,
): Promise<number> {
  if (!(exported instanceof Uint8Array) || exported.length > 2 ** 28) {
    throw new InputError("this is not a device's export; use the Uint8Array that export gave");
  }
  const [given, books, before] = [
    EXPORT.decode(exported),
    await records.edit(BOOKS),
    await records.get(LOG),
  ];
  if (!same(given.scale, ends(scale))) {
    throw new InputError(
      "the export is from an app with another rating scale; nothing was changed",
    );
  }
  const log = takeEvents(given, books, before, scale);
  takeSpending(given, books);
  books.retired = false;
  records.put(LOG, log);
  return Math.max(log.entries.length - before.entries.length, 0);
}

/** So that no pulse says one again. A device that has numbered none goes on as the old one did. */
function takeEvents(given: Export, books: Books, log: Log, scale: Scale | null): Log {
  const events = given.events
    .map(([number, item, value, time, tags, dismissed]) => ({
      ...checked({ item, value, time, tags, dismissed }, scale),
      number,
    }))
    .sort((a, b) => a.number - b.number);
  const [pulse, training, earlier] = given.marks
    .slice(0, 3)
    .map((mark) => Math.min(mark as number, latestOf(events)));
  const [, , , pulses, salt, plan] = given.marks;
  books.marks.pulses = Math.max(books.marks.pulses, pulses);
  if (events.length && !log.last) {
    Object.assign(books.marks, { pulse, training, earlier, salt, plan: hex(plan) });
    return extended(log, events, [], scale);
  }
  const said = events
    .filter((each) => each.number <= pulse)
    .map((each) => ({ ...each, number: 0 }));
  const content = ({ item, value, time, tags, dismissed }: Entry) => [
    item,
    value,
    time,
    tags,
    dismissed,
  ];
  const kept = without(log.entries, said, content);
  return extended(log, said.concat(kept), without(events.slice(said.length), kept, content), scale);
}

function takeSpending(given: Export, books: Books): void {
  const [known, { ledger }] = [new Map(Object.entries(byDevice(books))), books];
  for (const [name, told] of Object.entries(given.spent)) {
    const before = known.get(name) ?? [0, 0, 0];
    const after = before.map((each, at) => Math.max(each, told[at]));
    ledger.lifetime += after[0] - before[0];
    if (name !== books.name) books.others[name] = after;
  }
  const debits = given.debits.map(([own, signed, cost, pulse]) => ({ own, signed, cost, pulse }));
  ledger.debits = ledger.debits.concat(
    without(debits, ledger.debits, (each) => [each.own, each.signed, each.cost, each.pulse]),
  );
  ledger.revision++;
  for (const [plan, own, signed, cost, rounds, live, values] of given.plans) {
    const held = accountOf(books.accounts, hex(plan), { own, signed });
    const told = { own, signed, cost, values };
    for (const name of ["own", "signed", "cost", "values"] as const)
      held[name] = Math.max(held[name], told[name]);
    Object.assign(held, { live, rounds: [...new Set(held.rounds.concat(rounds))] });
  }
}

function byDevice({ ledger, name, others }: Books): Record<string, number[]> {
  const theirs = sum(Object.values(others), (each) => each[0]);
  return { ...others, [name]: [Math.max(ledger.lifetime - theirs, 0), 0, 0] };
}

/** Those that do not pair off with one of equal content. */
function without<T>(some: T[], others: T[], content: (each: T) => unknown): T[] {
  const spare = new Map<string, number>();
  function count(each: T, change: number): number {
    const key = JSON.stringify(content(each));
    return spare.set(key, (spare.get(key) ?? 0) + change).get(key) ?? 0;
  }
  for (const each of others) count(each, 1);
  return some.filter((each) => count(each, -1) < 0);
}
