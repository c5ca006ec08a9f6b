/** In a browser, a device is a handle on a worker. */
import { proxy, wrap } from "comlink";
import type { Device as Inner, Options } from "./device/device.ts";
import { passErrors } from "./device/threads.ts";
import { HushrecError, InputError } from "./errors.ts";
import type { Storage } from "./protocol/store.ts";
import type { Service } from "./worker.ts";

export { FormatError, HushrecError, InputError, Refusal } from "./errors.ts";

export const Device = {
  async open({ deployment, token, name = "hushrec", storage }: Options): Promise<Inner> {
    if (!isSecureContext)
      throw new InputError("a device needs WebCrypto; serve the page over HTTPS");
    passErrors();
    const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    const service = wrap<Service>(worker);
    const failed = new Promise<never>((_, reject) => {
      worker.onerror = () =>
        reject(
          new HushrecError("the device's worker did not start; check that the page may load it"),
        );
    });
    const own: Storage | undefined = storage && {
      get: (record) => storage.get(record),
      set: (changes) => storage.set(changes),
      close() {},
    };
    const opening = service.open(
      deployment,
      name,
      typeof token === "function" ? proxy(() => token()) : token,
      own && proxy(own),
    );
    const remote: object = await Promise.race([opening, failed]).catch((error) => {
      worker.terminate();
      throw error;
    });

    const [waiting, closed] = [
      new Set<(error: Error) => void>(),
      new InputError("this device is closed; open it again"),
    ];
    let open = true;
    async function call(verb: string, given: unknown[]): Promise<unknown> {
      if (!open) throw closed;
      const result = await new Promise((resolve, reject) => {
        waiting.add(reject);
        const answer: Promise<unknown> = Reflect.get(remote, verb)(...given);
        answer.then(resolve, reject).finally(() => waiting.delete(reject));
      });
      if (verb === "close" || verb === "erase") {
        open = false;
        worker.terminate();
        storage?.close?.();
        for (const reject of waiting) reject(closed);
      }
      return result;
    }
    // A plain object, and no proxy, so that an app's framework may inspect or wrap it.
    const verbs = (await service.verbs).map((verb) => [
      verb,
      (...given: unknown[]) => call(verb, given),
    ]);
    return Object.fromEntries(verbs);
  },
};
