/** Transactions over named records, on any storage that writes several at once. */
import * as v from "valibot";
import { random } from "../crypto/masks.ts";
import { InputError } from "../errors.ts";
import { format, hex } from "../formats.ts";

/** Where a device keeps its records. */
export interface Storage {
  get(name: string): Promise<Uint8Array | undefined>;
  /** Write all or none, durably. `undefined` deletes a record. */
  set(changes: Map<string, Uint8Array | undefined>): Promise<void>;
  /** Run `work` while no other process does. Needed only if several share the storage. */
  lock?<T>(work: () => Promise<T>): Promise<T>;
  close?(): void;
}

export type Slot<T> = {
  name: string;
  blank(): T;
  decode(data: Uint8Array): T;
  encode(value: T): Uint8Array;
};

export const slot = <T>(name: string, blank: () => T): Slot<T> => ({
  name,
  blank,
  ...format<T>(name, 1, v.any()),
});

/** A record that a sync can replace, so that damage to it counts as its absence. */
export function expendable<T>(name: string, blank: () => T): Slot<T> {
  const strict = slot(name, blank);
  function decode(data: Uint8Array): T {
    try {
      return strict.decode(data);
    } catch {
      return blank();
    }
  }
  return { ...strict, decode };
}

/** Each record's stamp changes with every write, so a transaction reads only what others changed. */
const STAMPS = slot<Record<string, string>>("stamps", () => ({}));

export interface Records {
  /** The same object for as long as the record stays. It must not be changed. */
  get<T>(slot: Slot<T>): Promise<T>;
  /** A copy to change, which is stored when the transaction ends. */
  edit<T>(slot: Slot<T>): Promise<T>;
  put<T>(slot: Slot<T>, value: T): void;
}

export class Store {
  readonly #cache = new Map<string, { stamp?: string; value: unknown }>();
  #queue: Promise<unknown> = Promise.resolve();
  #closed = false;

  constructor(private readonly storage: Storage) {}

  /** One at a time, in the order of the calls. Nothing is stored if `work` fails. */
  transaction<T>(work: (records: Records) => T | Promise<T>): Promise<T> {
    return this.#locked(async () => {
      const [stamps, changed] = [await this.#read(STAMPS), new Map<Slot<unknown>, unknown>()];
      const get = async <V>(slot: Slot<V>) => {
        if (changed.has(slot)) return changed.get(slot) as V;
        const [stamp, cached] = [stamps[slot.name], this.#cache.get(slot.name)];
        if (cached && cached.stamp === stamp) return cached.value as V;
        const value = await this.#read(slot);
        this.#cache.set(slot.name, { stamp, value });
        return value;
      };
      const edit = async <V>(slot: Slot<V>) => {
        if (!changed.has(slot)) changed.set(slot, slot.decode(slot.encode(await get(slot))));
        return get(slot);
      };
      const result = await work({ get, edit, put: (slot, value) => changed.set(slot, value) });
      if (changed.size) {
        const stamp = hex(random(8));
        for (const { name } of changed.keys()) stamps[name] = stamp;
        const encoded = new Map(
          [...changed].map(([slot, value]) => [slot.name, slot.encode(value)]),
        );
        await this.storage.set(encoded.set(STAMPS.name, STAMPS.encode(stamps)));
        for (const [{ name }, value] of changed) this.#cache.set(name, { stamp, value });
      }
      return result;
    });
  }

  get<T>(slot: Slot<T>): Promise<T> {
    return this.transaction((records) => records.get(slot));
  }

  /** The same records with nothing cached, so that no earlier call has made any quick to read. */
  cold(): Store {
    const { storage } = this;
    return new Store({
      get: (name) => storage.get(name),
      set: (changes) => storage.set(changes),
      lock: (work) => this.#locked(work),
    });
  }

  /** After the transactions that are waiting. */
  async close(erase: boolean): Promise<void> {
    await this.#locked(async () => {
      if (erase) {
        const names = [...Object.keys(await this.#read(STAMPS)), STAMPS.name];
        await this.storage.set(new Map(names.map((name) => [name, undefined])));
      }
      this.#closed = true;
    });
    this.storage.close?.();
  }

  async #read<T>(slot: Slot<T>): Promise<T> {
    const stored = await this.storage.get(slot.name);
    return stored ? slot.decode(stored) : slot.blank();
  }

  #locked<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(() => {
      if (this.#closed) throw new InputError("this device is closed; open it again");
      return this.storage.lock?.(work) ?? work();
    });
    this.#queue = result.catch(() => {});
    return result;
  }
}
