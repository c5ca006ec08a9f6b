/** The cases that Python wrote down, with its answers. */
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { decode } from "@msgpack/msgpack";
import * as v from "valibot";
import { afterEach, expect, test, vi } from "vitest";
import { shard } from "../src/crypto/pine/device.ts";
import { Device, HushrecError, Refusal } from "../src/index.ts";
import { costOf, epsilonOf } from "../src/protocol/accounting.ts";
import { clip } from "../src/protocol/clipping.ts";
import { BUDGET } from "../src/protocol/deployment.ts";
import { admit, enter } from "../src/protocol/device/attendance.ts";
import { BOOKS } from "../src/protocol/device/books.ts";
import { LOG } from "../src/protocol/device/events.ts";
import { moveIn } from "../src/protocol/device/moving.ts";
import { said } from "../src/protocol/device/pacing.ts";
import * as person from "../src/protocol/device/person.ts";
import { allowance, blur, charge, current } from "../src/protocol/ledger.ts";
import { readPlan, roundOf } from "../src/protocol/plan.ts";
import { report } from "../src/protocol/proved.ts";
import { Store } from "../src/protocol/store.ts";
import { CASES, type Json, memoryStorage, raw, serve } from "./support.ts";

const sha256 = (data: Uint8Array) => createHash("sha256").update(data).digest("hex");
const roundIn = (given: Json) => roundOf(readPlan(raw(given.plan)), given.turn);
const repeated = (pattern: number[], length: number) =>
  Int32Array.from({ length }, (_, at) => pattern[at % pattern.length]);
const camel = (name: string) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const renamed = (fields: Json) =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [camel(name), value]));

function causeOf(error: unknown) {
  if (!(error instanceof HushrecError)) throw error;
  return { error: error instanceof Refusal ? error.cause : "malformed" };
}

const KINDS: Record<string, (given: Json) => unknown> = {
  budgets({ epsilon, delta }) {
    const cost = costOf(epsilon, delta);
    return { cost, epsilonOfHalf: epsilonOf(cost / 2, delta) };
  },

  gates(given) {
    const rows = new Map(
      Object.entries<number[]>(given.rows).map(([row, own]) => [Number(row), own]),
    );
    const { values, cost } = clip(
      { rows, tail: given.tail },
      roundIn(given),
      given.events,
      given.allowance,
      () => raw(given.draws),
    );
    return { values: Object.fromEntries([...values.entries()].filter(([, value]) => value)), cost };
  },

  async proofs(given) {
    const [round, credential] = [
      roundIn(given),
      { secret: raw(given.secret), seal: raw(given.seal) },
    ];
    const { bytes } = await report(
      round,
      repeated(given.pattern, round.length),
      credential,
      raw(given.nonce),
      raw(given.own),
    );
    return { size: bytes.length, sha256: sha256(bytes) };
  },

  ledgers(given) {
    const budget = v.parse(BUDGET, given.budget);
    let { accounts, ledger } = BOOKS.blank();
    return given.steps.map(({ now: [own, signed], plan, turn }: Json) => {
      let [now, answer] = [{ own, signed }, {}];
      [accounts, ledger.debits] = [
        current(accounts, budget, now),
        current(ledger.debits, budget, now),
      ];
      try {
        if (turn) {
          const round = roundIn({ plan: given.plans[plan], turn });
          admit(accounts, round, budget);
          enter(accounts, round, now);
          charge(ledger, Math.min(allowance(ledger, budget, now), round.cost), now, false);
        } else blur(ledger, budget, now);
      } catch (error) {
        answer = causeOf(error);
      }
      return { ...answer, allowance: allowance(ledger, budget, now) };
    });
  },

  async scenes({ deployment, time, people, steps }) {
    const [{ replies }, joined, answers]: [Json, unknown[], unknown[]] = [serve(), [], []];
    vi.setSystemTime(1000 * time);
    vi.spyOn(person, "reported").mockImplementation(async (_, { policy }, task, now) => {
      const atTheGate = (exported: string) =>
        new Store(memoryStorage()).transaction(async (records) => {
          await moveIn(records, policy.scale, raw(exported));
          const [{ entries }, books] = [await records.get(LOG), await records.get(BOOKS)];
          const { terms, events, allowed } = said(task, entries, books, policy.budget, now);
          return {
            events,
            allowed,
            ...(events && { ...terms, rows: Object.fromEntries(terms.rows) }),
          };
        });
      joined.push(await Promise.all(people.map(atTheGate)));
      throw new Refusal("already-joined", "the scene ends at the gate");
    });
    const device: Json = await Device.open({
      deployment,
      token: "token",
      storage: memoryStorage(),
    });

    async function answer({ serve, verb, arguments: given, options }: Json) {
      if (serve) {
        Object.assign(replies, serve);
        const { refusal, modelVersion } = await device.sync({ attempts: 1 });
        return { refusal: refusal?.cause ?? null, modelVersion, joined: joined.splice(0) };
      }
      const named = Object.keys(options).length ? [renamed(options)] : [];
      const result = await device[camel(verb)](
        ...(verb === "import_export" ? given.map(raw) : given),
        ...named,
      );
      return verb === "export" ? exported(result) : (result ?? null);
    }
    for (const step of steps) answers.push(await answer(step).catch(causeOf));
    return answers;
  },
};

function exported(bytes: Uint8Array) {
  const [, , body]: Json = decode(bytes);
  body.spent = Object.values<number[]>(body.spent).reduce((a, b) =>
    a.map((each, at) => each + b[at]),
  );
  body.debits.sort((a: number[], b: number[]) => a[0] - b[0] || a[2] - b[2]);
  const asText = (_: string, value: Json) =>
    value instanceof Uint8Array ? Buffer.from(value).toString("base64") : value;
  return JSON.parse(JSON.stringify(body, asText));
}

/** The expected answer, with the actual numbers wherever they are near enough. */
function near(expected: Json, actual: Json, tolerance: number): Json {
  if (typeof expected === "number") {
    const close =
      typeof actual === "number" &&
      Math.abs(actual - expected) <= tolerance * Math.max(Math.abs(expected), 0.1);
    return close ? actual : expected;
  }
  if (Array.isArray(expected))
    return expected.map((each, at) => near(each, actual?.[at], tolerance));
  if (!expected || typeof expected !== "object") return expected;
  return Object.fromEntries(
    Object.entries(renamed(expected)).map(([name, each]) => [
      name,
      near(each, actual?.[name], tolerance),
    ]),
  );
}

afterEach(() => {
  vi.restoreAllMocks();
  vi.useRealTimers();
});

test.each(CASES)("$kind: $name", async ({ kind, given, expected, tolerance }) => {
  const actual = await KINDS[kind](given);
  expect(actual).toEqual(near(expected, actual, tolerance));
});

const PROOFS: Json[] = JSON.parse(readFileSync("../../tests/fixtures/proofs.json", "utf8")).cases;

test.each(PROOFS)("PINE at $length values, within $bound", async (given) => {
  const [nonce, rand] = [given.nonce, given.rand].map(
    (each) => new Uint8Array(Buffer.from(each, "hex")),
  );
  const shares = await shard(repeated(given.pattern, given.length), given.bound, nonce, rand);
  expect([Buffer.from(shares.public).toString("hex"), sha256(shares.leader)]).toEqual([
    given.public,
    given.leader_sha256,
  ]);
});
