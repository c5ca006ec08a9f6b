/** The one envelope of every message and record: MessagePack `[kind, version, body]`. */
import { decode, encode } from "@msgpack/msgpack";
import * as v from "valibot";
import { FormatError } from "./errors.ts";

export { bytesToHex as hex, concatBytes, utf8ToBytes as utf8 } from "@noble/hashes/utils.js";

export type Bytes = Uint8Array<ArrayBuffer>;
export type NdArray = { shape: number[]; data: Float64Array };

export const bytes = v.custom<Bytes>((given) => given instanceof Uint8Array, "expected bytes");
export const between = (low: number, high: number) =>
  v.pipe(v.number(), v.minValue(low), v.maxValue(high));
export const whole = (low = 0, high = 2 ** 31) => v.pipe(between(low, high), v.integer());

const READERS: Record<string, (view: DataView, at: number) => number> = {
  "<f8": (view, at) => view.getFloat64(at, true),
  "<f4": (view, at) => view.getFloat32(at, true),
  "<f2": (view, at) => half(view.getUint16(at, true)),
  "<i8": (view, at) => view.getUint32(at, true) + view.getInt32(at + 4, true) * 2 ** 32,
  "<i4": (view, at) => view.getInt32(at, true),
  "<i2": (view, at) => view.getInt16(at, true),
  "|i1": (view, at) => view.getInt8(at),
  "|b1": (view, at) => view.getUint8(at),
};

/** `[dtype, shape, bytes]`, in row order. A key has 53 bits, so doubles hold every type. */
export const ndarray = v.pipe(
  v.tuple([v.picklist(Object.keys(READERS)), v.array(whole()), bytes]),
  v.check(
    ([type, shape, raw]) => shape.reduce((a, b) => a * b, Number(type[2])) === raw.length,
    "an array's shape does not match its size",
  ),
  v.transform(([type, shape, raw]): NdArray => {
    const [read, size] = [READERS[type], Number(type[2])];
    const view = new DataView(raw.buffer, raw.byteOffset, raw.length);
    return { shape, data: new Float64Array(raw.length / size).map((_, i) => read(view, i * size)) };
  }),
);

function half(bits: number): number {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1024 + fraction : 2 * fraction) * 2 ** (exponent - 25);
}

export function parsed<T>(what: string, schema: v.GenericSchema<unknown, T>, given: unknown): T {
  const { output, issues } = v.safeParse(schema, given, { abortEarly: true });
  if (!issues) return output as T;
  // The value itself may be a key or a rating, so only its place is told.
  throw new FormatError(`malformed ${what}, at ${v.getDotPath(issues[0]) ?? "its top"}`);
}

/** A named, versioned encoding of one type. */
export function format<T>(kind: string, version: number, schema: v.GenericSchema<unknown, T>) {
  return {
    kind,
    encode: (body: T) => encode([`hushrec/${kind}`, version, body]).slice(),
    decode(data: Uint8Array): T {
      let envelope: unknown;
      try {
        envelope = decode(data);
      } catch {}
      if (!Array.isArray(envelope) || envelope[0] !== `hushrec/${kind}`) {
        throw new FormatError(`this is no hushrec ${kind}; use an undamaged copy`);
      }
      if (envelope[1] !== version) {
        throw new FormatError(`this ${kind} is not of format version ${version}; update the app`);
      }
      return parsed(kind, schema, envelope[2]);
    },
  };
}

export type Format<T> = ReturnType<typeof format<T>>;
export type Read<F> = F extends { decode(data: Uint8Array): infer T } ? T : never;
