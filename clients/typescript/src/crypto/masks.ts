/** Randomness, and what is derived from secrets. WebCrypto does the primitives. */
import { type Bytes, concatBytes } from "../formats.ts";

export function random(count: number): Bytes {
  const drawn = new Uint8Array(count);
  for (let at = 0; at < count; at += 65_536)
    crypto.getRandomValues(drawn.subarray(at, at + 65_536));
  return drawn;
}

export async function hmac(secret: Bytes, ...parts: Uint8Array[]): Promise<Bytes> {
  const algorithm = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", secret, algorithm, false, ["sign"]);
  return new Uint8Array(await crypto.subtle.sign("HMAC", key, concatBytes(...parts)));
}

/** One block of HKDF-Expand-SHA256. */
export const derive = (secret: Bytes, ...context: Uint8Array[]) =>
  hmac(secret, ...context, Uint8Array.of(1));

/** The key stream of AES-CTR. */
export async function expand(seed: Bytes, count: number, counter = new Uint8Array(16)) {
  const key = await crypto.subtle.importKey("raw", seed, "AES-CTR", false, ["encrypt"]);
  const mode = { name: "AES-CTR", counter, length: 128 };
  return new Uint8Array(await crypto.subtle.encrypt(mode, key, new Uint8Array(count)));
}
