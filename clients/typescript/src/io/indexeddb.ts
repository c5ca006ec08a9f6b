import { openDB } from "idb";
import type { Storage } from "../protocol/store.ts";

export async function indexedStorage(name: string): Promise<Storage> {
  const database = await openDB(name, 1, {
    upgrade: (fresh) => fresh.createObjectStore("records"),
    blocking: () => database.close(),
  });
  return {
    get: (record) => database.get("records", record),
    async set(changes) {
      const { store, done } = database.transaction("records", "readwrite", {
        durability: "strict",
      });
      const writes = [...changes].map(([record, value]) =>
        value ? store.put(value, record) : store.delete(record),
      );
      await Promise.all([...writes, done]);
    },
    close: () => database.close(),
  };
}
