/** The package's types, and the device for a runtime with neither IndexedDB nor files. */
export type { Id, Item } from "./data/catalogue.ts";
export { Device, type Exchange, type Options } from "./device/device.ts";
export { FormatError, HushrecError, InputError, Refusal } from "./errors.ts";
export type { Event } from "./models/history.ts";
export type { Candidates, Recommendations, Wishes } from "./models/lists.ts";
export type { Sent } from "./protocol/device/person.ts";
export type { Synced } from "./protocol/device/sync.ts";
export type { Storage } from "./protocol/store.ts";
