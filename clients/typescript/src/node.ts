/** In Node, a device lives in a folder. */
import { Device as Inner, type Options } from "./device/device.ts";
import { folderStorage } from "./io/folder.ts";

export { FormatError, HushrecError, InputError, Refusal } from "./errors.ts";

export const Device = {
  open: async (options: Options) =>
    Inner.open({
      ...options,
      storage: options.storage ?? folderStorage(options.name ?? "hushrec"),
    }),
};
