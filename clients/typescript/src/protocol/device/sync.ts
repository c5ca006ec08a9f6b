/** A device's whole sync. */
import { Catalogue } from "../../data/catalogue.ts";
import { Refusal } from "../../errors.ts";
import { same } from "../../numbers.ts";
import { current } from "../ledger.ts";
import { type Plan, readPlan, roundOf, type Turn } from "../plan.ts";
import type { Notice } from "../publishing.ts";
import { BOOKS } from "./books.ts";
import type { Downloads } from "./downloads.ts";
import { admitted, KEPT, type Kept, reported, settle } from "./person.ts";
import { SERVED, SHELF } from "./personal.ts";
import { checkedState, vetPlan } from "./reports.ts";

/** `refusal` says why the device did not join a round or take a model, or why it was late. */
export type Synced = {
  reported: boolean;
  refusal: { cause: string; message: string } | null;
  modelVersion: number | null;
};

const isFinal = (error: unknown): error is Refusal =>
  error instanceof Refusal && !error.passing && error.cause !== "unauthorised";

/** Rejects with a Refusal that may pass, or that is about the token. Nothing is lost then. */
export async function sync(
  downloads: Downloads,
  clock: () => number,
  reporting: boolean,
): Promise<Synced> {
  const [{ store }, { budget }] = [downloads, downloads.deployment.policy];
  const outcome: Synced = { reported: false, refusal: null, modelVersion: null };
  function declined(error: unknown): void {
    if (!isFinal(error)) throw error;
    if (error.cause !== "already-joined")
      outcome.refusal = { cause: error.cause, message: error.message };
  }

  const notice = await downloads.latest();
  // A model that the device refuses must not keep it out of the training of a better one.
  await downloads.model(SERVED, notice.model_id).catch(declined);
  outcome.modelVersion = (await store.get(SERVED)).version ?? null;
  const now = { own: clock(), signed: notice.time };
  await store.transaction(async (records) => {
    const books = await records.edit(BOOKS);
    books.accounts = current(books.accounts, budget, now);
    books.ledger.debits = current(books.ledger.debits, budget, now);
  });
  if (!reporting) return outcome;

  const open = notice.rounds
    .filter((each) => !each.counted)
    .map(({ plan, turn }) => ({ plan: readPlan(plan), turn }));
  const lacks = (kept: Kept) =>
    open.some(({ plan, turn }) => plan.name === kept.plan && same(turn, kept.turn));
  const unsent = (await store.get(KEPT)).filter((kept) => !kept.counted || lacks(kept));
  for (const step of [...unsent, ...open]) {
    try {
      await send(
        downloads,
        "bytes" in step ? step : await join(downloads, notice, step.plan, step.turn, clock),
      );
      outcome.reported = true;
    } catch (error) {
      declined(error);
    }
  }
  return outcome;
}

async function join(
  downloads: Downloads,
  notice: Notice,
  plan: Plan,
  turn: Turn,
  clock: () => number,
): Promise<Kept> {
  const { store, deployment } = downloads;
  const [learner, round] = [vetPlan(plan, deployment, notice.helper_key), roundOf(plan, turn)];
  admitted(await store.get(BOOKS), round, deployment.policy.budget);
  const state = checkedState(await downloads.state(round), learner, round);
  const lists =
    learner.since === undefined ? undefined : await downloads.lists(notice, learner.since);
  const shelf = lists?.served.catalogue ?? new Catalogue((await store.get(SHELF)).items);
  // A server can stall a download, and must not date the debit back by that.
  const now = { own: clock(), signed: notice.time };
  // All input is valid by now, and only now is a rating read.
  return reported(store, deployment, { round, learner, state, shelf, lists }, now);
}

async function send({ store, call }: Downloads, kept: Kept): Promise<void> {
  try {
    await call("reports", kept.bytes);
  } catch (error) {
    if (isFinal(error)) await store.transaction((records) => settle(records, kept, error));
    throw error;
  }
  await store.transaction((records) => settle(records, kept));
}
