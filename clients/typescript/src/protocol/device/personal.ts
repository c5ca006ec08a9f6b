/** The personal server: it holds the model and the shelf, and shows only what the quota allows. */
import { Catalogue, type Item } from "../../data/catalogue.ts";
import { Refusal } from "../../errors.ts";
import type { Bytes } from "../../formats.ts";
import { Untrained } from "../../models/catalogue/untrained.ts";
import { fitted, shaped } from "../../models/learner.ts";
import { modelFromBytes } from "../../models/loading.ts";
import type { Model } from "../../models/model.ts";
import { Trending, type Trends } from "../../models/pulse/trending.ts";
import { memo } from "../../numbers.ts";
import type { Deployment } from "../deployment.ts";
import { type Notice, TRENDS } from "../publishing.ts";
import { expendable, type Records, type Store } from "../store.ts";

/** A download under its name, after its signature has been checked. */
export type Held = { id: string; bytes?: Bytes; version?: number };

const held = (name: string) => expendable<Held>(name, () => ({ id: "" }));

export const [SERVED, CANDIDATE, TRENDING] = ["model", "candidate", "trends"].map(held);
export const SHELF = expendable("shelf", () => ({ id: "", items: [] as Item[] }));
export const LAST_NOTICE = expendable<Partial<Pick<Notice, "device" | "time" | "grant">>>(
  "notice",
  () => ({}),
);
/** By the signed end of their period. Earlier ones stay, so that an old grant gains nothing. */
export const SHOWN = expendable<{ until: number; items: string[] }[]>("shown", () => []);

export function readTrends(encoded: Bytes): Trends & { id: string } {
  const [id, { blend, newest, ...arrays }] = TRENDS.decode(encoded);
  const count = Math.min(arrays.keys.data.length, 2000);
  return {
    id,
    blend,
    newest,
    arrays: fitted("trends", arrays, { keys: [count], ...shaped("recent lasting", count + 1) }),
  };
}

export class PersonalServer {
  readonly #shelf = memo((items: Item[]) => new Catalogue(items));
  readonly #base = memo((shelf: Catalogue, { bytes }: Held) =>
    bytes
      ? modelFromBytes(bytes, this.policy).over(shelf)
      : new Untrained(shelf, this.policy.scale),
  );
  readonly #listing = memo((base: Model, { bytes }: Held) =>
    bytes ? new Trending(base, readTrends(bytes)) : base,
  );

  constructor(private readonly policy: Deployment["policy"]) {}

  async shelf(store: Store): Promise<Catalogue> {
    return this.#shelf((await store.get(SHELF)).items);
  }

  /** What makes the model over the shelf, or the fallback. It is slow, so call it with no lock. */
  async model(records: Records): Promise<() => Model> {
    const [{ items }, served, trends] = [
      await records.get(SHELF),
      await records.get(SERVED),
      await records.get(TRENDING),
    ];
    return () => this.#listing(this.#base(this.#shelf(items), served), trends);
  }
}

/** The period's grant, and the items that have been shown under it. */
export async function quota(records: Records) {
  const [{ grant }, periods] = [await records.get(LAST_NOTICE), await records.get(SHOWN)];
  return (
    grant && { ...grant, shown: new Set(periods.find((each) => each.until === grant.until)?.items) }
  );
}

/** Which of `items` may be shown. Showing one again is free, as is a list with nothing learned. */
export async function release(records: Records, items: string[]): Promise<boolean[]> {
  const [grant, learned] = [
    await quota(records),
    (await records.get(SERVED)).id || (await records.get(TRENDING)).id,
  ];
  if (!(grant && learned && items.length)) return items.map(() => true);
  const [{ shown, until }, before] = [grant, grant.shown.size];
  for (const item of items) if (shown.size < grant.items) shown.add(item);
  if (!items.some((item) => shown.has(item))) {
    throw new Refusal(
      "over-quota",
      `this period's quota of ${grant.items} recommendations is used up; sync in the next period`,
    );
  }
  if (shown.size > before) {
    const others = (await records.get(SHOWN)).filter((each) => each.until !== until);
    records.put(SHOWN, [...others, { until, items: [...shown] }].slice(-4));
  }
  return items.map((item) => shown.has(item));
}
