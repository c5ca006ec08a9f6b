import type { Profile } from "../history.ts";

/** Each entry's place from the latest, which has 1. Those with one time share their mean. */
export function places(profile: Profile): number[] {
  const times = profile.map((own) => own.time ?? -Infinity);
  const [first, last] = [new Map<number, number>(), new Map<number, number>()];
  for (const [at, time] of Float64Array.from(times).sort().entries()) {
    if (!first.has(time)) first.set(time, at);
    last.set(time, at);
  }
  return times.map((time) => times.length - ((first.get(time) ?? 0) + (last.get(time) ?? 0)) / 2);
}

/** Whether some event is known to be later than another. */
export const isOrdered = (profile: Profile) => profile.some((own) => own.time !== profile[0].time);
