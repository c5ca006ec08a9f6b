/** The whole device runs here, so that a page's main thread only passes messages. */
import { expose, proxy } from "comlink";
import { Device, type Options } from "./device/device.ts";
import { passErrors } from "./device/threads.ts";
import { indexedStorage } from "./io/indexeddb.ts";
import type { Storage } from "./protocol/store.ts";

async function open(deployment: string, name: string, token: Options["token"], own?: Storage) {
  const { get, set, close } = own ?? (await indexedStorage(name));
  const lock: Storage["lock"] = async (work) =>
    await navigator.locks.request(`hushrec/${name}`, work);
  return proxy(await Device.open({ deployment, token, storage: { get, set, lock, close } }));
}

const verbs = Object.getOwnPropertyNames(Device.prototype).filter((name) => name !== "constructor");
const service = { open, verbs };

export type Service = typeof service;

passErrors();
expose(service);
