/** One person's side of a sync: their report is made on time, paid for and kept until it counts. */
import { by, until } from "../../deadline.ts";
import { Refusal } from "../../errors.ts";
import { type Bytes, hex } from "../../formats.ts";
import { clip, type Vector, zeroVector } from "../clipping.ts";
import type { Budget, Deployment } from "../deployment.ts";
import { charge, type Moment } from "../ledger.ts";
import type { Round, Turn } from "../plan.ts";
import { type Credential, newCredential, report } from "../proved.ts";
import { expendable, type Records, type Store } from "../store.ts";
import { admit, enter } from "./attendance.ts";
import { BOOKS, type Books } from "./books.ts";
import { checked, type Entry, LOG } from "./events.ts";
import { advance, latestOf, said, wantsFresh } from "./pacing.ts";
import type { Task } from "./reports.ts";

/** A report that this device made. `cost` is the most that it can have cost, in μ². */
export type Sent = {
  time: number;
  model: string;
  round: number;
  size: number;
  cost: number;
  nonce: string;
  /** "pending", "acknowledged", "unconfirmed" once it is discarded, or the cause of a refusal. */
  outcome: string;
};
/** A track's latest report. It stays once `counted`, for a recommender that forgets it. */
export type Kept = {
  track: string;
  plan: string;
  turn: Turn;
  nonce: string;
  bytes: Bytes;
  counted: boolean;
};

export const KEPT = expendable<Kept[]>("kept-reports", () => []);
export const SENT = expendable<Sent[]>("sent", () => []);
const CREDENTIALS = expendable<Record<string, Credential & { purpose: string }>>(
  "credentials",
  () => ({}),
);

/** In milliseconds: many times what a profile of the whole catalogue takes. */
const SLOT = 200;
const SLOT_PER_VALUE = 0.002;
const STORING = 100;

export function admitted(books: Books, round: Round, budget: Budget): void {
  if (books.retired) {
    throw new Refusal(
      "not-allowed",
      "this device was exported, and reports no more; import an export to use it again",
    );
  }
  admit(books.accounts, round, budget);
}

/** The report, stored with its debit. It comes at a moment that is fixed before a rating is read. */
export async function reported(
  store: Store,
  { policy, sum }: Deployment,
  task: Task,
  now: Moment,
): Promise<Kept> {
  const [{ round }, { plan }] = [task, task.round];
  function vectorOf(entries: Entry[], books: Books): Vector {
    const { terms, events, allowed } = said(task, entries, books, policy.budget, now);
    return clip(terms, round, events, allowed);
  }

  // A first rehearsal loads what the real work needs, and a second shows this device's speed.
  // Inside a transaction, no list for the app can lengthen that one.
  const nobody = BOOKS.blank();
  nobody.marks.salt = 1;
  const rehearse = () => by(Infinity, () => vectorOf(madeUp(task, now), nobody));
  rehearse();
  const { credential, zeros, rehearsal } = await store.transaction(async (records) => {
    const known = await records.edit(CREDENTIALS);
    const purpose = plan.name + hex(sum.keys[0]);
    if (known[plan.track]?.purpose !== purpose) {
      known[plan.track] = { purpose, ...(await newCredential(plan, sum.keys[0])) };
    }
    const [credential, started] = [known[plan.track], performance.now()];
    rehearse();
    const zeros = await report(round, zeroVector(round).values, credential);
    return { credential, zeros, rehearsal: performance.now() - started };
  });
  const due = performance.now() + SLOT + SLOT_PER_VALUE * round.length + rehearsal;
  const proved = due + 2 * rehearsal;

  async function make() {
    const [{ entries }, books] = await store.transaction(
      async (records) => [await records.get(LOG), await records.get(BOOKS)] as const,
    );
    const vector = by(due, () => vectorOf(entries, books));
    if (!vector) return undefined;
    const hidden = await report(round, vector.values, credential);
    return {
      ...hidden,
      cost: vector.cost,
      latest: latestOf(entries),
      books,
    };
  }
  const made = await Promise.race([make().catch(() => undefined), until(proved)]);
  await until(proved);

  async function keep(records: Records): Promise<Kept> {
    const books = await records.edit(BOOKS);
    admitted(books, round, policy.budget);
    // Another tab may have spent or erased, or the person may have asked to forget, in the meantime.
    const own =
      made?.books.name === books.name && made.books.ledger.revision === books.ledger.revision
        ? made
        : undefined;
    enter(books.accounts, round, now);
    charge(books.ledger, own?.cost ?? 0, now, wantsFresh(plan));
    if (own) advance(books.marks, plan, own.latest, own.cost);
    const [{ bytes }, nonce] = [own ?? zeros, hex((own ?? zeros).nonce)];
    const kept = {
      track: plan.track,
      plan: plan.name,
      turn: round.turn,
      nonce,
      bytes,
      counted: false,
    };
    const sent = {
      time: now.own,
      model: plan.model,
      round: round.number,
      size: bytes.length,
      cost: round.cost,
      nonce,
    };
    records.put(KEPT, [
      ...(await records.get(KEPT)).filter((each) => each.track !== plan.track),
      kept,
    ]);
    records.put(
      SENT,
      [...(await records.get(SENT)), { ...sent, outcome: "unconfirmed" }].slice(-200),
    );
    return kept;
  }
  // The second transaction keeps the thread free of the app's calls at the moment of sending.
  const [kept] = await Promise.all([
    store.transaction(keep),
    store.transaction(() => until(proved + STORING)),
  ]);
  return kept;
}

/** The recommender's last word on a report. */
export async function settle(records: Records, { nonce }: Kept, refusal?: Refusal): Promise<void> {
  const kept = (await records.get(KEPT)).filter((each) => !(refusal && each.nonce === nonce));
  records.put(
    KEPT,
    kept.map((each) => ({ ...each, counted: each.counted || each.nonce === nonce })),
  );
  const sent = (await records.edit(SENT)).find((each) => each.nonce === nonce);
  if (sent) sent.outcome = refusal?.cause ?? "acknowledged";
}

function madeUp({ shelf, round }: Task, now: Moment): Entry[] {
  const { scale } = round.plan.figures;
  return [...shelf.items.slice(0, 20).map((item) => item.id), "made up"].map((item, at) => ({
    ...checked({ item, value: scale?.high ?? 1, time: now.own * (at % 2) }, scale),
    number: at + 1,
  }));
}
