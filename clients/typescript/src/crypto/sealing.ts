/** HPKE base mode with X25519, HKDF-SHA256 and AES-256-GCM. */
import { Aes256Gcm, CipherSuite, DhkemX25519HkdfSha256, HkdfSha256 } from "@hpke/core";
import { type Bytes, concatBytes } from "../formats.ts";

const suite = () =>
  new CipherSuite({
    kem: new DhkemX25519HkdfSha256(),
    kdf: new HkdfSha256(),
    aead: new Aes256Gcm(),
  });

export async function seal(key: Bytes, content: Bytes, info: Bytes): Promise<Bytes> {
  const hpke = suite();
  const recipientPublicKey = await hpke.kem.deserializePublicKey(key.slice().buffer);
  const { enc, ct } = await hpke.seal({ recipientPublicKey, info }, content);
  return concatBytes(new Uint8Array(enc), new Uint8Array(ct));
}

/** Nothing, if the seal is damaged or is for another key. */
export async function unseal(key: Bytes, sealed: Bytes, info: Bytes): Promise<Bytes | undefined> {
  const hpke = suite();
  const recipientKey = await hpke.kem.deserializePrivateKey(key.slice().buffer);
  return hpke.open({ recipientKey, enc: sealed.slice(0, 32), info }, sealed.slice(32)).then(
    (content) => new Uint8Array(content),
    () => undefined,
  );
}
