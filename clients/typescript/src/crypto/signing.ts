import type { Bytes } from "../formats.ts";

/** What follows the Ed25519 signature, if the owner of `key` made that. */
export async function verified(key: Bytes, signed: Bytes): Promise<Bytes | undefined> {
  const signer = await crypto.subtle.importKey("raw", key, "Ed25519", false, ["verify"]);
  const [signature, content] = [signed.subarray(0, 64), signed.subarray(64)];
  return (await crypto.subtle.verify("Ed25519", signer, signature, content)) ? content : undefined;
}
