/** The whole device runs here, so that a page's main thread only passes messages. */
import { expose } from "comlink";
import { Device, type Options } from "./device/device.ts";
import { passErrors } from "./device/threads.ts";
import { indexedStorage } from "./io/indexeddb.ts";
import type { Storage } from "./protocol/store.ts";

let device: Device;

const service = {
  /** Returns the device's verbs. */
  async open(deployment: string, name: string, token: Options["token"], own?: Storage) {
    const { get, set, close } = own ?? (await indexedStorage(name));
    const lock: Storage["lock"] = async (work) =>
      await navigator.locks.request(`hushrec/${name}`, work);
    device = await Device.open({ deployment, token, storage: { get, set, lock, close } });
    return Object.getOwnPropertyNames(Device.prototype).filter((verb) => verb !== "constructor");
  },
  call: (verb: string, given: unknown[]): unknown => Reflect.get(device, verb).apply(device, given),
};

export type Service = typeof service;

passErrors();
expose(service);
