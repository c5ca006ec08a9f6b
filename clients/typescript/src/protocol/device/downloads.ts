/** What a device fetches, checks and keeps. None of it depends on the ratings. */
import { FormatError, Refusal, refused } from "../../errors.ts";
import type { Bytes } from "../../formats.ts";
import type { Arrays } from "../../models/learner.ts";
import { modelFromBytes } from "../../models/loading.ts";
import type { Lists } from "../../models/pulse/tally.ts";
import { same } from "../../numbers.ts";
import type { Deployment } from "../deployment.ts";
import type { Round } from "../plan.ts";
import {
  MODEL,
  NOTICE,
  type Notice,
  opened,
  ROUND_STATE,
  SHELF_CHANGE,
  TRENDS,
} from "../publishing.ts";
import { applied } from "../shelves.ts";
import type { Slot, Store } from "../store.ts";
import {
  CANDIDATE,
  type Held,
  LAST_NOTICE,
  PersonalServer,
  readTrends,
  SHELF,
  TRENDING,
} from "./personal.ts";

/** A GET, or with a body a POST. It rejects with a Refusal. */
export type Call = (path: string, body?: Bytes) => Promise<Bytes>;

const unannounced = (what: string) =>
  new FormatError(`the recommender sent another ${what} than it announced; sync again`);

export class Downloads {
  constructor(
    readonly store: Store,
    readonly deployment: Deployment,

    readonly call: Call,
  ) {}

  /** The notice, with the shelf and the trends that it names. Those may change in between. */
  async latest(triesLeft = 2): Promise<Notice> {
    const notice = NOTICE.decode(await this.#fetch(NOTICE, "notice"));
    const { device, time, grant } = notice;
    await this.store.transaction((records) => records.put(LAST_NOTICE, { device, time, grant }));
    try {
      await this.#shelf(notice.shelf);
      await this.#trends(notice.trends_id);
      return notice;
    } catch (error) {
      if (refused(error, "not-found") && triesLeft) return this.latest(triesLeft - 1);
      throw error;
    }
  }

  /** Fetch a model into `slot`, unless it is here already, if only as the candidate. */
  async model(slot: Slot<Held>, id: string): Promise<Held> {
    let held = await this.store.get(slot);
    if (!id || held.id === id) return held;
    held = await this.store.get(CANDIDATE);
    if (held.id !== id) {
      const published = MODEL.decode(await this.#fetch(MODEL, `models/${id}`));
      if (published.id !== id) throw unannounced("model");
      held = { id, bytes: published.model, version: published.version };
      try {
        modelFromBytes(published.model, this.deployment.policy);
      } catch (error) {
        // It is signed, so this is no damage: the app does not allow it, or is too old.
        throw new Refusal("not-allowed", (error as Error).message);
      }
    }
    await this.store.transaction((records) => records.put(slot, held));
    return held;
  }

  /** What a pulse's tally compares. The candidate is fetched for this alone. */
  async lists(notice: Notice, since: number): Promise<Lists> {
    const { bytes } = await this.model(CANDIDATE, notice.candidate_id).catch((error) => {
      // One that the app does not allow must not keep the device out of the pulse.
      if (refused(error, "not-allowed")) return CANDIDATE.blank();
      throw error;
    });
    const personal = new PersonalServer(this.deployment.policy);
    const served = (await this.store.transaction((records) => personal.model(records)))();
    const candidate =
      bytes && notice.candidate_id
        ? modelFromBytes(bytes, this.deployment.policy).over(served.catalogue)
        : undefined;
    return { served, candidate, since };
  }

  async state({ plan, turn }: Round): Promise<Arrays> {
    const published = ROUND_STATE.decode(
      await this.#fetch(ROUND_STATE, `states/${plan.name}-${turn.join("-")}`),
    );
    if (published.plan === plan.name && same(published.turn, turn)) return published.state;
    throw new Refusal("round-closed", "the round has closed; report in the next one");
  }

  async #shelf(id: string): Promise<void> {
    const old = await this.store.get(SHELF);
    if (!id || old.id === id) return;
    const change = SHELF_CHANGE.decode(
      await this.#fetch(SHELF_CHANGE, `shelves/${id}${old.id && `-${old.id}`}`),
    );
    if (change.result !== id || ![old.id, ""].includes(change.base)) throw unannounced("shelf");
    const items = applied(change.difference, change.base ? old.items : []);
    await this.store.transaction((records) => records.put(SHELF, { id, items }));
  }

  async #trends(id: string): Promise<void> {
    if ((await this.store.get(TRENDING)).id === id) return;
    const bytes = id ? await this.#fetch(TRENDS, `trends/${id}`) : undefined;
    if (bytes && readTrends(bytes).id !== id) throw unannounced("list of trends");
    await this.store.transaction((records) => records.put(TRENDING, { id, bytes }));
  }

  async #fetch(kind: { kind: string }, path: string): Promise<Bytes> {
    return opened(kind, await this.call(path), this.deployment);
  }
}
