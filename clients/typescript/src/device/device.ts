/** One person's device: their ratings, their budget and their recommendations. */
import { random } from "../crypto/masks.ts";
import { asId, asIds, Catalogue, type Id, type Ids, type Item } from "../data/catalogue.ts";
import type { Scale } from "../data/scale.ts";
import { InputError, Refusal, refused } from "../errors.ts";
import { type Bytes, hex } from "../formats.ts";
import { checkedToken, request } from "../io/link.ts";
import { type Event, personOf } from "../models/history.ts";
import * as lists from "../models/lists.ts";
import type { Model } from "../models/model.ts";
import { memo, same, sum } from "../numbers.ts";
import { epsilonOf } from "../protocol/accounting.ts";
import { type Deployment, readDeployment } from "../protocol/deployment.ts";
import { BOOKS } from "../protocol/device/books.ts";
import { Downloads } from "../protocol/device/downloads.ts";
import {
  added,
  checked,
  extended,
  type Given,
  LOG,
  type Log,
  merged,
  rated,
  withValues,
} from "../protocol/device/events.ts";
import { moveIn, moveOut } from "../protocol/device/moving.ts";
import { KEPT, SENT, type Sent } from "../protocol/device/person.ts";
import * as personal from "../protocol/device/personal.ts";
import { type Synced, sync } from "../protocol/device/sync.ts";
import { allowance, blur, type Moment, recent } from "../protocol/ledger.ts";
import { WIRE } from "../protocol/plan.ts";
import {
  expendable,
  type Records,
  type Slot,
  type Storage,
  Store,
  slot,
} from "../protocol/store.ts";

export type Options = {
  /** The text of deployment.toml. Ship it with the app; never fetch it from the recommender. */
  deployment: string;
  /** It is remembered. A function is called whenever a sync has none that the recommender takes. */
  token?: string | (() => string | Promise<string>);
  /** The IndexedDB database or, in Node, the folder. By default "hushrec". */
  name?: string;
  /** In place of either. */
  storage?: Storage;
};
/** One request with its retries. `size` counts the bytes sent. */
export type Exchange = {
  time: number;
  method: string;
  path: string;
  size: number;
  refusal: string | null;
};

const SETTINGS = slot("settings", () => ({ keys: "", scale: null as Scale | null, token: "" }));
const REQUESTS = expendable<Exchange[]>("requests", () => []);

const clock = () => Date.now() / 1000;

/** Only `sync` uses the network. */
export class Device {
  readonly #store: Store;
  readonly #deployment: Deployment;
  readonly #scale: Scale | null;
  readonly #personal: personal.PersonalServer;
  readonly #token: Options["token"];
  readonly #person = memo((log: Log, shelf: Catalogue) =>
    personOf(merged(log.entries, this.#scale), shelf, this.#scale),
  );
  #syncs: Promise<unknown> = Promise.resolve();

  private constructor(deployment: Deployment, storage: Storage, token: Options["token"]) {
    this.#store = new Store(storage);
    this.#deployment = deployment;
    this.#scale = deployment.policy.scale;
    this.#personal = new personal.PersonalServer(deployment.policy);
    this.#token = token;
  }

  /** After an update of the app, ratings and ledger stay, and what other keys signed goes. */
  static async open({ deployment: text, token, storage }: Options): Promise<Device> {
    if (!storage)
      throw new InputError("this runtime has no storage of its own; pass one as `storage`");
    const deployment = readDeployment(text);
    const [device, { scale }] = [new Device(deployment, storage, token), deployment.policy];
    await device.#store.transaction(async (records) => {
      const [old, keys] = [
        await records.get(SETTINGS),
        hex(deployment.recommender_key) + hex(deployment.model_key),
      ];
      if (!same(old.scale, scale) && (await records.get(LOG)).entries.length) {
        throw new InputError(
          "the deployment file has another scale than this device's ratings; forget them first, or use another name",
        );
      }
      if (old.keys !== keys || !same(old.scale, scale)) {
        const { LAST_NOTICE, SERVED, CANDIDATE, TRENDING, SHELF } = personal;
        for (const each of [LAST_NOTICE, SERVED, CANDIDATE, TRENDING, SHELF] as Slot<unknown>[])
          records.put(each, each.blank());
      }
      const settings = {
        keys,
        scale,
        token: typeof token === "string" ? checkedToken(token) : old.token,
      };
      if (!same(old, settings)) records.put(SETTINGS, settings);
    });
    return device;
  }

  /** After any sync and other call that is under way. */
  async close(): Promise<void> {
    await this.#syncs;
    await this.#store.close(false);
  }

  /** Erase the whole device, with its token and its ledger, and close it. */
  async erase(): Promise<void> {
    await this.#store.close(true);
  }

  /** Each item's latest rating, or the sum of its plays. */
  async ratings(): Promise<Record<string, number>> {
    return Object.fromEntries(
      rated(await this.#store.get(LOG), this.#scale).map((each) => [each.item, each.value]),
    );
  }

  /** In the order of recording. Beyond the latest 5,000, an item's events may be merged. */
  async events(): Promise<Event[]> {
    return (await this.#store.get(LOG)).entries.map(({ number: _, ...event }) => ({
      ...event,
      tags: [...event.tags],
    }));
  }

  /** These items of the shelf, or all, as of the last sync. */
  async catalogue(items?: Ids): Promise<Item[]> {
    const shelf = await this.#personal.shelf(this.#store);
    const wanted =
      items === undefined
        ? shelf.items
        : shelf.positions(asIds(items)).map((at) => shelf.items[at]);
    return wanted.map((item) => ({ ...item, tags: [...item.tags] }));
  }

  async modelVersion(): Promise<number | null> {
    return (await this.#store.get(personal.SERVED)).version ?? null;
  }

  /**
   * A rating replaces an earlier one. Plays add up: `value` is their weight, by default 1.
   * `time` is in seconds since 1970, by default now. Give `tags` if the shelf may lack the item.
   */
  rate(
    item: Id,
    value?: number,
    { time, tags }: { time?: number; tags?: Ids } = {},
  ): Promise<void> {
    return this.#record({ item, value: value ?? (this.#scale ? value : 1), time, tags });
  }

  /** Mark an item "not interested": it leaves the lists until it is rated or played again. */
  dismiss(item: Id, { time }: { time?: number } = {}): Promise<void> {
    return this.#record({ item, time, dismissed: true });
  }

  /** Set many values, all or none. They replace earlier ones, so a repeat changes nothing. */
  async importRatings(
    ratings: Record<string, number>,
    times: Record<string, number> = {},
  ): Promise<void> {
    if (Symbol.iterator in ratings)
      throw new InputError("give the ratings as a plain object, like { dune: 5 }");
    const dated = new Map(Object.entries(times));
    const entries = Object.entries(ratings).map(([item, value]) =>
      checked({ item, value, time: dated.get(item) }, this.#scale),
    );
    await this.#store.transaction(async (records) =>
      records.put(LOG, withValues(await records.get(LOG), entries, this.#scale)),
    );
  }

  /** Undo: give an item these events, as `events` listed them, in place of those it has. */
  async restore(item: Id, events: Event[]): Promise<void> {
    const name = asId(item);
    const entries = events
      .map((each) => checked(each, this.#scale))
      .filter((each) => each.item === name);
    await this.#store.transaction(async (records) => {
      const log = await records.get(LOG);
      const others = log.entries.filter((each) => each.item !== name);
      records.put(LOG, extended(log, others, entries, this.#scale));
    });
  }

  /** Erase all events of these items, or of all, with unsent reports. Returns how many had any. */
  forget(items?: Ids): Promise<number> {
    return this.#store.transaction(async (records) => {
      const [log, named] = [await records.get(LOG), new Set(asIds(items))];
      const gone = new Set(
        log.entries
          .map((each) => each.item)
          .filter((item) => items === undefined || named.has(item)),
      );
      records.put(LOG, { ...log, entries: log.entries.filter((each) => !gone.has(each.item)) });
      records.put(KEPT, []);
      blur((await records.edit(BOOKS)).ledger, this.#deployment.policy.budget, await now(records));
      // They still count against the quota.
      for (const period of await records.edit(personal.SHOWN)) {
        period.items = period.items.map((item) => (gone.has(item) ? hex(random(8)) : item));
      }
      return gone.size;
    });
  }

  /** Events and ledger, in the clear, for a new device. This one then reports no more. */
  export(): Promise<Uint8Array> {
    return this.#store.transaction((records) => {
      records.put(KEPT, []);
      return moveOut(records, this.#scale);
    });
  }

  /** Take over from another device, of either kind. Returns the number of new events. */
  importExport(exported: Uint8Array): Promise<number> {
    return this.#store.transaction((records) => moveIn(records, this.#scale, exported));
  }

  /** The best items for this person, as far as the quota allows. Works offline. */
  recommend(wishes: lists.Wishes = {}): Promise<lists.Recommendations> {
    return this.#list((model, log) =>
      lists.recommend(withItems(model), this.#person(log, model.catalogue), wishes),
    );
  }

  /** The app's own candidates, best first. Give `{ id: tags }` if the shelf may lack some. */
  rank(candidates: lists.Candidates): Promise<lists.Recommendations> {
    return this.#list((model, log) =>
      lists.rank(model, this.#person(log, model.catalogue), candidates),
    );
  }

  /** The shelf's items that are most like this one. Give `tags` if the shelf may lack it. */
  similarItems(
    item: Id,
    { n = 10, tags }: { n?: number; tags?: Ids } = {},
  ): Promise<lists.Recommendations> {
    return this.#list((model, _, trained) => {
      const own = {
        id: asId(item),
        title: "",
        tags: [...new Set(asIds(tags))],
        added: null,
        withdrawn: false,
      };
      const lacking = own.tags.length && withItems(model).catalogue.position(own.id) < 0;
      const whole = lacking ? model.over(new Catalogue([...model.catalogue.items, own])) : model;
      return lists.similarItems(withItems(whole), own.id, n, !trained);
    });
  }

  /** For each item, a liked one without whose rating the model would score it lower, if any. */
  async explain(items: Ids): Promise<Record<string, string>> {
    const [{ model, log }, ids] = [await this.#basis(), asIds(items)];
    const undated = rated(log, this.#scale).map((each) => ({ ...each, time: null, tags: [] }));
    const { profile } = personOf(undated, withItems(model).catalogue, this.#scale);
    const allowed = await this.#store.transaction((records) => personal.release(records, ids));
    return lists.reasons(
      model,
      profile,
      ids.filter((_, at) => allowed[at]),
    );
  }

  /** Privacy spent, as ε at the deployment's δ. It follows the ratings, so never send it anywhere. */
  budget() {
    const { budget } = this.#deployment.policy;
    return this.#store.transaction(async (records) => {
      const [{ ledger, others }, quota] = [await records.get(BOOKS), await personal.quota(records)];
      const [unlimited, exactRounds] = [1, 2].map((part) =>
        sum(Object.values(others), (each) => each[part]),
      );
      const moment = await now(records);
      return {
        periodEpsilon: epsilonOf(recent(ledger, budget, moment), budget.delta),
        lifetimeEpsilon: epsilonOf(ledger.lifetime + unlimited, budget.delta),
        allowedEpsilon: budget.epsilon,
        allowedLifetimeEpsilon: budget.lifetimeEpsilon,
        periodLeft: allowance(ledger, budget, moment) / budget.period,
        lifetimeLeft: Math.max(1 - ledger.lifetime / budget.life, 0),
        delta: budget.delta,
        periodDays: budget.days,
        exactRounds,
        quotaLeft: quota ? Math.max(quota.items - quota.shown.size, 0) : null,
      };
    });
  }

  /** The latest reports that this device made, oldest first. */
  sent(): Promise<Sent[]> {
    return this.#store.transaction(async (records) => {
      const pending = (await records.get(KEPT))
        .filter((each) => !each.counted)
        .map((each) => each.nonce);
      return (await records.get(SENT)).map((each) => ({
        ...each,
        outcome: pending.includes(each.nonce) ? "pending" : each.outcome,
      }));
    });
  }

  /** The latest requests, and the name that the recommender has for the token. */
  traffic(): Promise<{ requests: Exchange[]; knownAs: string | null }> {
    return this.#store.transaction(async (records) => ({
      requests: (await records.get(REQUESTS)).map((each) => ({ ...each })),
      knownAs: (await records.get(personal.LAST_NOTICE)).device ?? null,
    }));
  }

  /**
   * Fetch the shelf and the model and, unless `report` is false, join the open rounds. Call it on
   * opening, on closing or on a timer, never because of an event. It is safe to repeat, also from
   * two tabs. It rejects with a Refusal if the recommender cannot be reached or trusted.
   */
  sync({ report = true, attempts = 5 } = {}): Promise<Synced> {
    const result = this.#syncs.then(() => this.#visit(report, attempts));
    this.#syncs = result.catch(() => {});
    return result;
  }

  async #visit(report: boolean, attempts: number): Promise<Synced> {
    const [made, base]: [Exchange[], string] = [
      [],
      this.#deployment.recommender.url.replace(/\/+$/, ""),
    ];
    // It tells a recommender whose keys are rotating which ones this app has.
    const query = `?key=${hex(this.#deployment.recommender_key.subarray(0, 8))}`;
    let [{ token }, renew] = [await this.#store.get(SETTINGS), this.#token];
    const call = async (name: string, body?: Bytes): Promise<Bytes> => {
      const path = `/v${WIRE}/${name}`;
      const exchange: Exchange = {
        time: clock(),
        method: body ? "POST" : "GET",
        path,
        size: body?.length ?? 0,
        refusal: null,
      };
      try {
        if (!token) throw new Refusal("unauthorised", "this device has no token; open it with one");
        made.push(exchange);
        return await request(base + path + query, token, attempts, body);
      } catch (error) {
        exchange.refusal = (error as Refusal).cause;
        if (!refused(error, "unauthorised") || typeof renew !== "function") throw error;
      }
      [token, renew] = [checkedToken(await renew()), undefined];
      await this.#store.transaction(async (records) =>
        Object.assign(await records.edit(SETTINGS), { token }),
      );
      return call(name, body);
    };
    try {
      return await sync(new Downloads(this.#store.cold(), this.#deployment, call), clock, report);
    } finally {
      await this.#store.transaction(async (records) =>
        records.put(REQUESTS, [...(await records.get(REQUESTS)), ...made].slice(-200)),
      );
    }
  }

  async #record(given: Given): Promise<void> {
    const entry = checked(given, this.#scale);
    await this.#store.transaction(async (records) =>
      records.put(LOG, added(await records.get(LOG), entry, clock(), this.#scale)),
    );
  }

  /** Lists are made outside a transaction, so that none can hold up a report. */
  async #basis() {
    const { model, ...rest } = await this.#store.transaction(async (records) => ({
      model: await this.#personal.model(records),
      log: await records.get(LOG),
      trained: Boolean((await records.get(personal.SERVED)).id),
      limited: Boolean((await records.get(personal.LAST_NOTICE)).grant),
    }));
    return { model: model(), ...rest };
  }

  async #list(make: (model: Model, log: Log, trained: boolean) => lists.Recommendations) {
    const { model, log, trained, limited } = await this.#basis();
    const listed = make(model, log, trained);
    if (!limited) return listed;
    const allowed = await this.#store.transaction((records) =>
      personal.release(records, listed.items),
    );
    const shown = <T>(column: T[]) => column.filter((_, at) => allowed[at]);
    return { ...listed, items: shown(listed.items), scores: shown(listed.scores) };
  }
}

/** The recommender's time is known as of the last sync. */
async function now(records: Records): Promise<Moment> {
  const [{ time }, { debits }] = [
    await records.get(personal.LAST_NOTICE),
    (await records.get(BOOKS)).ledger,
  ];
  return {
    own: clock(),
    signed: time || (debits.length ? Math.max(...debits.map((each) => each.signed)) : clock()),
  };
}

function withItems(model: Model): Model {
  if (model.catalogue.items.length) return model;
  throw new Refusal(
    "not-found",
    "this device has no model yet, and no items; sync once the recommender has some",
  );
}
