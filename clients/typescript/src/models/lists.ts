/** From a model's scores to lists: what may be on them, and how they are varied. */
import { asId, asIds, Catalogue, type Id, type Ids } from "../data/catalogue.ts";
import { middle } from "../data/scale.ts";
import { byTags } from "../data/traits.ts";
import { InputError } from "../errors.ts";
import { type Numbers, sum } from "../numbers.ts";
import { leanings, sharedTags } from "./catalogue/tags.ts";
import type { Own, Person, Profile } from "./history.ts";
import type { Model } from "./model.ts";

/** Items, best first. `fallback` marks a list that is not personal. */
export type Recommendations = { items: string[]; scores: number[]; fallback: boolean };
export type Candidates = readonly Id[] | Record<string, Ids>;
export type Wishes = {
  n?: number;
  exclude?: Ids;
  /** Only items that have all of these. */
  withTags?: Ids;
  /** No item that has any of these. */
  withoutTags?: Ids;
  /** Whether the person's own items may be listed, as with music and groceries. */
  repeats?: boolean;
  /** From 0, the best items, to 1, items as unlike each other as the shortlist allows. */
  variety?: number;
};

const SHORTLIST = 200;
const PLACES_PER_NEW_ITEM = 10;

export function recommend(model: Model, { profile, dismissed }: Person, wishes: Wishes) {
  const { n = 10, exclude, withTags, withoutTags, repeats, variety = 0, ...unknown } = wishes;
  for (const name in unknown) throw new InputError(`recommend has no option "${name}"`);
  if (!(variety >= 0 && variety <= 1)) throw new InputError("variety must be from 0 to 1");
  const [{ catalogue }, scores] = [model, model.scores(profile)];
  const [wanted, unwanted, refused] = [
    asIds(withTags),
    asIds(withoutTags),
    catalogue.positions(dismissed),
  ];
  const misfits = (tags: string[]) =>
    !wanted.every((tag) => tags.includes(tag)) || unwanted.some((tag) => tags.includes(tag));
  for (const barred of [
    refused,
    catalogue.withdrawn,
    catalogue.positions(asIds(exclude)),
    repeats ? [] : profile.map((own) => own.position).filter((at) => at >= 0),
    wanted.length || unwanted.length ? catalogue.where((item) => misfits(item.tags)) : [],
  ]) {
    for (const at of barred) scores[at] = -Infinity;
  }
  makeRoom(model, profile, scores, Math.min(checked(n), scores.length));
  const plain = !(variety || refused.length);
  const best = top(scores, plain ? n : n + SHORTLIST);
  const items = plain ? best : reordered(model, best, scores, n, variety, refused);
  return listed(catalogue, items, scores, !model.isPersonal(profile));
}

/** The candidates, best first and dismissed ones last. Only withdrawn ones are left out. */
export function rank(model: Model, { profile, dismissed }: Person, candidates: Candidates) {
  const told: [Id, Ids][] = Array.isArray(candidates)
    ? candidates.map((id) => [id, []])
    : Object.entries(candidates);
  const items = [...new Map(told.map(([id, tags]) => [asId(id), tags]))].map(([id, tags]) => {
    const known = model.catalogue.items[model.catalogue.position(id)];
    const own = known?.tags.length ? known.tags : [...new Set(asIds(tags))];
    return { id, title: "", tags: own, added: null, withdrawn: known?.withdrawn ?? false };
  });
  const catalogue = new Catalogue(items.filter((item) => !item.withdrawn));
  const [scores, refused] = [model.over(catalogue).scores(profile), catalogue.positions(dismissed)];
  for (const at of refused) scores[at] = 0;
  const last = scores.reduce((a, b) => Math.min(a, b), 0) - 1;
  for (const at of refused) scores[at] = last;
  return listed(catalogue, top(scores, scores.length), scores, !model.isPersonal(profile));
}

export function similarItems(model: Model, id: string, n: number, fallback: boolean) {
  const [{ catalogue }, item] = [model, model.catalogue.position(id)];
  if (item < 0) throw new InputError(`the shelf has no item "${id}"`);
  const alike = Float64Array.from(catalogue.items, ({ withdrawn }, other) =>
    withdrawn || other === item ? NaN : model.alike(item, other),
  );
  return listed(catalogue, top(alike, checked(n)), alike, fallback);
}

/** For each item, the first of eight believable liked ones without which it would fall. */
export function reasons(model: Model, rated: Profile, ids: string[]): Record<string, string> {
  const { catalogue, figures } = model;
  const profile = rated.filter((own) => own.position >= 0).sort((a, b) => a.position - b.position);
  const liked = profile.filter((own) => own.value > (figures.scale ? middle(figures.scale) : 0));
  const [scores, found] = [model.scores(profile), new Map<string, string>()];
  for (const item of catalogue.positions(ids)) {
    if (profile.some((own) => own.position === item)) continue;
    const lifts = (gone: Own) =>
      scores[item] - model.scores(profile.filter((own) => own !== gone))[item] >
      1e-5 * Math.abs(scores[item]);
    const reason = believable(model, item, liked).slice(0, 8).find(lifts);
    if (reason) found.set(catalogue.items[item].id, catalogue.items[reason.position].id);
  }
  return Object.fromEntries(found);
}

/** Those that share a tag with the item, then those among the fifth that is most like it. */
function believable(model: Model, item: number, liked: Profile): Profile {
  const { list } = model.catalogue.traits();
  const alike = Float64Array.from(list, (_, other) => model.alike(item, other)).map((each) =>
    Number.isNaN(each) ? -Infinity : each,
  );
  const near = alike.slice().sort()[Math.floor(0.8 * (list.length - 1))];
  const known = top(
    liked.map((own) => alike[own.position]),
    liked.length,
  ).map((at) => liked[at]);
  const shares = (own: Own) => sharedTags(list[item], own) > 0;
  return [
    ...known.filter(shares),
    ...known.filter((own) => !shares(own) && alike[own.position] >= near),
  ];
}

function checked(n: number): number {
  if (Number.isInteger(n) && n >= 1) return n;
  throw new InputError(`n must be a whole number from 1 up, not ${n}`);
}

function listed(
  catalogue: Catalogue,
  best: number[],
  scores: Numbers,
  fallback: boolean,
): Recommendations {
  return {
    items: best.map((at) => catalogue.items[at].id),
    scores: best.map((at) => scores[at]),
    fallback,
  };
}

/** The positions of the `n` largest scores, best first. NaN and -Infinity are no score. */
function top(scores: Numbers, n: number): number[] {
  const cut = (some: number[]) => some.sort((a, b) => scores[b] - scores[a] || a - b).slice(0, n);
  let [best, least]: [number[], number] = [[], -Infinity];
  for (let at = 0; at < scores.length; at++) {
    if (scores[at] > least && best.push(at) > 2 * n + 64) {
      best = cut(best);
      least = scores[best[n - 1]];
    }
  }
  return cut(best);
}

/** Raise the best new items that suit the person's tags, each to the last of ten places. */
function makeRoom(model: Model, profile: Profile, scores: Float64Array, n: number): void {
  if (!model.uncounted().length || n < 5) return;
  const [own, { list }] = [
    leanings(model.arrays, model.described(profile)),
    model.catalogue.traits(),
  ];
  const best = top(scores, n);
  const [first, values] = [best.slice(0, PLACES_PER_NEW_ITEM), best.map((at) => scores[at])];
  const usual = sum(first, (at) => byTags(list[at], own)) / first.length;
  const suited = model.uncounted().filter((at) => byTags(list[at], own) > usual / 2);
  const chosen = top(
    suited.map((at) => scores[at]),
    Math.ceil(n / PLACES_PER_NEW_ITEM),
  );
  for (const [ahead, item] of chosen.map((at) => suited[at]).entries()) {
    const last = values[Math.min((ahead + 1) * PLACES_PER_NEW_ITEM, n) - 1 - ahead];
    if (scores[item] <= last)
      scores[item] = last + (Math.abs(last) * Number.EPSILON || Number.MIN_VALUE);
  }
}

/** Maximal marginal relevance (Carbonell and Goldstein, 1998). It lowers `scores` in place. */
function reordered(
  model: Model,
  items: number[],
  scores: Float64Array,
  n: number,
  variety: number,
  dismissed: number[],
) {
  const spread = scores[items[0]] - scores[items[items.length - 1]] || 1;
  const likeness = (item: number, other: number) => model.alike(item, other) || 0;
  const merits = items.map((item) => {
    const nearest = Math.max(0, ...dismissed.slice(-20).map((other) => likeness(other, item)));
    return (scores[item] - spread * nearest) * Math.max(1 - variety, 1e-6);
  });
  const [values, left] = [[...merits], new Set(items.keys())];
  for (let placed = 1; variety && placed < Math.min(n, items.length, 100); placed++) {
    const chosen = [...left].reduce((best, at) => (values[at] > values[best] ? at : best));
    left.delete(chosen);
    for (const at of left) {
      const cost = variety * spread * likeness(items[chosen], items[at]);
      values[at] = Math.min(values[at], merits[at] - cost);
    }
  }
  for (const [at, item] of items.entries()) scores[item] = values[at];
  return top(values, n).map((at) => items[at]);
}
