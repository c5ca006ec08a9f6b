/** In a browser, a device is a handle on a worker. */
import { proxy, wrap } from "comlink";
import type { Device as Inner, Options } from "./device/device.ts";
import { passErrors } from "./device/threads.ts";
import { InputError, Refusal } from "./errors.ts";
import type { Storage } from "./protocol/store.ts";
import type { Service } from "./worker.ts";

export { FormatError, HushrecError, InputError, Refusal } from "./errors.ts";

const closed = () => new InputError("this device is closed; open it again");

/** A worker, and the calls that wait for it. */
class Thread {
  readonly #worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  readonly #service = wrap<Service>(this.#worker);
  readonly #waiting = new Set<(error: Error) => void>();

  constructor() {
    const advice = "the device's worker did not start; check that the page can load it";
    this.#worker.onerror = () => this.end(new Refusal("unavailable", advice));
  }

  open({ deployment, token, name = "hushrec", storage }: Options): Promise<string[]> {
    const own: Storage | undefined = storage && {
      get: (record) => storage.get(record),
      set: (changes) => storage.set(changes),
      close() {},
    };
    const given = typeof token === "function" ? proxy(() => token()) : token;
    return this.#answer(this.#service.open(deployment, name, given, own && proxy(own)));
  }

  call(verb: string, given: unknown[]): Promise<unknown> {
    return this.#answer(this.#service.call(verb, given));
  }

  end(error: Error = closed()): void {
    this.#worker.terminate();
    for (const reject of this.#waiting) reject(error);
  }

  #answer<T>(promised: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#waiting.add(reject);
      promised.then(resolve, reject).finally(() => this.#waiting.delete(reject));
    });
  }
}

async function open(options: Options): Promise<Inner> {
  if (!isSecureContext) throw new InputError("a device needs WebCrypto; serve the page over HTTPS");
  passErrors();
  const thread = new Thread();
  const verbs = await thread.open(options).catch((error) => {
    thread.end();
    throw error;
  });
  let syncing: Thread | undefined;
  let syncs: Promise<unknown> = Promise.resolve();
  let ended = false;

  /** Each has a new worker. One that had made lists would be faster, which a server could see. */
  async function sync(given: unknown[]): Promise<unknown> {
    if (ended) throw closed();
    syncing = new Thread();
    try {
      await syncing.open({
        ...options,
        token: typeof options.token === "function" ? options.token : undefined,
      });
      return await syncing.call("sync", given);
    } finally {
      syncing.end();
    }
  }

  async function call(verb: string, given: unknown[]): Promise<unknown> {
    if (verb === "sync") {
      const result = syncs.then(() => sync(given));
      syncs = result.catch(() => {});
      return result;
    }
    if (verb === "close") await syncs;
    if (ended) throw closed();
    if (verb !== "close" && verb !== "erase") return thread.call(verb, given);
    ended = true;
    syncing?.end();
    await thread.call(verb, given).finally(() => thread.end());
    options.storage?.close?.();
  }

  // A plain object, and no proxy, so that an app's framework may inspect or wrap it.
  const handle: object = Object.fromEntries(
    verbs.map((verb) => [verb, (...given: unknown[]) => call(verb, given)]),
  );
  return handle as Inner;
}

export const Device = { open };
