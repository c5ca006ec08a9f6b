/** JavaScript cannot be interrupted, so every loop over a person's events looks at the clock. */
let due = Infinity;

/** Throws once the work that `by` runs is late. */
export function watch(): void {
  if (due < Infinity && performance.now() > due) throw new Error("late");
}

/** The result of `work`, unless it fails or is not ready at `moment`. */
export function by<T>(moment: number, work: () => T): T | undefined {
  due = moment;
  try {
    watch();
    const result = work();
    watch();
    return result;
  } catch {
    return undefined;
  } finally {
    due = Infinity;
  }
}

export async function until(moment: number): Promise<void> {
  while (performance.now() < moment) {
    await new Promise((wake) => setTimeout(wake, moment - performance.now()));
  }
}
