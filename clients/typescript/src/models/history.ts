/** One person's history, as models read it. */
import type { Catalogue } from "../data/catalogue.ts";
import type { Scale } from "../data/scale.ts";
import { keyOf, type Trait, tagKey } from "../data/traits.ts";
import { watch } from "../deadline.ts";

/** A rating, or plays. `time` is in seconds since 1970. */
export type Event = {
  item: string;
  value: number;
  time: number | null;
  tags: string[];
  dismissed: boolean;
};
/** An item of the person's. `position` is in the catalogue, or -1. */
export type Own = Trait & { position: number; value: number; time: number | null };
export type Profile = Own[];

/** From merged events: one value for each item. The latest dismissal comes last. */
export function personOf(merged: Event[], catalogue: Catalogue, scale: Scale | null) {
  const when = (event: Event) => event.time ?? (event.dismissed ? 1e300 : -1e300);
  const events = [...merged].sort((a, b) => when(a) - when(b));
  const dismissed = new Set(events.filter((each) => each.dismissed).map((each) => each.item));
  const [known, others]: Profile[] = [[], []];
  for (const { item, value, time, tags } of events) {
    watch();
    if (dismissed.has(item) || !(scale || value)) continue;
    const position = catalogue.position(item);
    const listed = catalogue.traits().list[position];
    if (listed && (listed.tags.length || !tags.length))
      known.push({ ...listed, position, value, time });
    else others.push({ key: keyOf(item), tags: tags.map(tagKey), position, value, time });
  }
  return { profile: known.concat(others), dismissed: [...dismissed] };
}

export type Person = ReturnType<typeof personOf>;
