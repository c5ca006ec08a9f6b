/** What a page and its worker both need for calls between them. */
import { transferHandlers } from "comlink";
import { FormatError, InputError, Refusal } from "../errors.ts";

type Thrown = { name: string; message: string; cause: string };

/** Comlink passes on only an error's message. An app needs its class and cause too. */
export function passErrors(): void {
  const usual = transferHandlers.get("throw");
  transferHandlers.set("throw", {
    canHandle: (given): given is { value: Thrown } => usual?.canHandle(given) ?? false,
    serialize: ({ value }: { value?: Thrown }) => [
      { name: value?.name, message: value?.message ?? String(value), cause: String(value?.cause) },
      [],
    ],
    deserialize({ name, message, cause }: Thrown) {
      if (name === "Refusal") throw new Refusal(cause, message);
      const Kind =
        name === "InputError" ? InputError : name === "FormatError" ? FormatError : Error;
      throw Object.assign(new Kind(message), { name });
    },
  });
}
