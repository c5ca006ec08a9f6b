/** Choosing a blend: some devices hold out one event, and say which blends rank it well. */
import { watch } from "../../deadline.ts";
import { dot, range, rowOf, scaled, sum, zeros } from "../../numbers.ts";
import type { Profile } from "../history.ts";
import type { Figures, Shapes, State } from "../learner.ts";
import { isOrdered, places } from "./recency.ts";

/** Its square is a whole number in JavaScript. */
export const PRIME = 67_108_859;

const HALF_RANK = 10;
const SPREAD = 0.15;
const TIE = 1e-4;
const ENERGY = 0.3;

/** The items' keys stand in for chance, so a device holds out the same in every round. */
export function holdout(profile: Profile, share: number) {
  const lot = 1 + (sum(profile, (own) => own.key % PRIME) % (PRIME - 1));
  if (lot % 1000 >= 1000 * share || profile.length < 3) return undefined;
  const latest = isOrdered(profile) && lot % 3 > 0;
  const order = places(profile).map(
    (place, at) => 2 * place * Number(latest) + (((profile[at].key % PRIME) * lot) % PRIME) / PRIME,
  );
  return { own: profile[order.indexOf(order.reduce((a, b) => Math.min(a, b)))], latest };
}

export function rivalShapes({ items, tags }: Figures): Shapes {
  const count = Math.min(items, 384);
  return { rivals: [count], rival_weights: [count], rival_tags: [count, Math.min(tags, 16)] };
}

export function rivalsOf({ rivals, rival_tags, rival_weights }: State) {
  const tagsOf = (at: number) => [...rowOf(rival_tags, at, rival_tags.length / rivals.length)];
  return [...rivals].map((key, at) => ({
    key,
    tags: tagsOf(at).filter((tag) => tag >= 0),
    weight: rival_weights[at],
  }));
}

/** How well the blend in use and each candidate rank the event, from each rival's lead over it. */
export function tally(state: State, rivals: { weight: number; lead: number[] }[], latest: boolean) {
  const width = state.blends.length / 2;
  const candidates = range(state.candidates.length / width).map((at) =>
    rowOf(state.candidates, at, width),
  );
  const gains = [rowOf(state.blends, Number(latest), width), ...candidates].map((blend) => {
    watch();
    const rank = sum(rivals, ({ weight, lead }) => weight * Number(dot(lead, blend) > -TIE));
    return 1 / (1 + rank / HALF_RANK);
  });
  const centred = gains.map((gain) => gain - sum(gains, Number) / gains.length);
  const length = Math.sqrt(Math.max(dot(centred, centred), SPREAD ** 2 * gains.length));
  const own = scaled(centred, 1 / length);
  const said = scaled([...own, ENERGY * dot(own, own)], 1 / Math.hypot(1, ENERGY));
  return latest ? [...zeros(said.length), ...said] : [...said, ...zeros(said.length)];
}
