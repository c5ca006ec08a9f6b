/** For Node: a file for each record, and an index whose renaming commits a change. */
import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import lockfile from "proper-lockfile";
import type { Storage } from "../protocol/store.ts";

export function folderStorage(folder: string): Storage {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const path = join(folder, "device.json");
  const index = (): Record<string, string | undefined> =>
    existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {};

  async function written(content: Uint8Array | string): Promise<string> {
    const name = `${randomUUID()}.record`;
    const file = await open(join(folder, name), "wx", 0o600);
    await file
      .writeFile(content)
      .then(() => file.sync())
      .finally(() => file.close());
    return name;
  }

  return {
    async get(name) {
      const file = index()[name];
      return file ? new Uint8Array(readFileSync(join(folder, file))) : undefined;
    },
    async set(changes) {
      const files = index();
      for (const [name, value] of changes) files[name] = value && (await written(value));
      renameSync(join(folder, await written(JSON.stringify(files))), path);
      if (process.platform !== "win32") {
        const directory = await open(folder);
        await directory.sync().finally(() => directory.close());
      }
      const unused = readdirSync(folder).filter(
        (file) => file.endsWith(".record") && !Object.values(files).includes(file),
      );
      for (const file of unused) rmSync(join(folder, file));
    },
    async lock(work) {
      const release = await lockfile.lock(path, {
        realpath: false,
        retries: { retries: 600, minTimeout: 5, maxTimeout: 100 },
      });
      return work().finally(release);
    },
  };
}
