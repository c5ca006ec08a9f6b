/** Whole syncs against recorded replies: what is sent, when, and what is kept. */
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { decode, encode } from "@msgpack/msgpack";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { watch } from "../src/deadline.ts";
import { Device, FormatError, InputError, type Options } from "../src/index.ts";
import * as node from "../src/node.ts";
import { clip } from "../src/protocol/clipping.ts";
import * as pacing from "../src/protocol/device/pacing.ts";
import { CASES, type Json, memoryStorage, refusal, serve } from "./support.ts";

const { deployment, steps } = CASES.find((each) => each.name === "factors").given;

/** With a round open. */
async function opened(options: Partial<Options> = {}) {
  const [server, storage] = [serve(steps[0].serve), options.storage ?? memoryStorage()];
  const device = await Device.open({ deployment, token: "token", storage, ...options });
  await device.importRatings({ i1: 5, i2: 3 });
  return { server, storage, device, spent: async () => (await device.budget()).lifetimeEpsilon };
}

afterEach(() => void vi.restoreAllMocks());

test("a report that got no answer is sent again as it was, and paid for once", async () => {
  const { server, storage, device, spent } = await opened();
  server.answer = (path) =>
    path === "/v2/reports" ? new Response("", { status: 502 }) : undefined;
  await expect(device.sync({ attempts: 2 })).rejects.toMatchObject({ cause: "unavailable" });
  expect(await device.sent()).toMatchObject([{ outcome: "pending" }]);
  const paid = await spent();

  server.answer = () => undefined;
  const again = await Device.open({ deployment, storage });
  expect(await again.sync()).toEqual({ reported: true, refusal: null, modelVersion: null });
  expect(server.reports.map(({ body }) => body)).toEqual(Array(3).fill(server.reports[0].body));
  expect(await device.sent()).toMatchObject([{ outcome: "acknowledged" }]);
  expect([paid > 0, await spent()]).toEqual([true, paid]);
});

test("a final refusal drops the report, and its debit stands", async () => {
  const { server, device, spent } = await opened();
  server.answer = (path) => (path === "/v2/reports" ? refusal(410, "round-closed") : undefined);
  expect(await device.sync()).toMatchObject({
    reported: false,
    refusal: { cause: "round-closed" },
  });
  await device.sync();
  expect([server.reports.length, (await spent()) > 0]).toEqual([1, true]);
});

test("nothing is sent or spent if the report and its debit cannot be stored", async () => {
  const { server, storage, device, spent } = await opened();
  const { set } = storage;
  storage.set = (changes) =>
    changes.has("kept-reports") ? Promise.reject(new Error("full")) : set(changes);
  await expect(device.sync()).rejects.toThrow("full");
  expect([server.reports, await spent(), await device.sent()]).toEqual([[], 0, []]);
});

test.each([
  ["fails", () => JSON.parse("")],
  [
    "never ends",
    () => {
      for (;;) watch();
    },
  ],
])("zeros go if the work on the ratings %s", async (_, work) => {
  const [{ server, device, spent }, { said }] = [await opened(), pacing];
  vi.spyOn(pacing, "said").mockImplementation((...given) =>
    given[1].length === 2 ? work() : said(...given),
  );
  expect(await device.sync()).toMatchObject({ reported: true });
  expect([server.reports.length, await spent()]).toEqual([1, 0]);
});

test("a report leaves at the same moment, however long its ratings take", async () => {
  const { said } = pacing;
  async function leaves(work: number): Promise<number> {
    const { server, device } = await opened();
    // A clock that moves only by the work and by waiting.
    let now = 0;
    vi.spyOn(performance, "now").mockImplementation(() => now);
    const timers = new Set<[number, () => void]>();
    vi.spyOn(globalThis, "setTimeout").mockImplementation(((wake: () => void, wait: number) => {
      timers.add([now + wait, wake]);
    }) as Json);
    vi.spyOn(pacing, "said").mockImplementation((...given) => {
      for (let left = given[1].length === 2 ? work : 0; left; left--, now++) watch();
      return said(...given);
    });
    const ticks = setInterval(() => {
      const [first] = [...timers].sort(([a], [b]) => a - b);
      if (!timers.delete(first)) return;
      now = Math.max(now, first[0]);
      first[1]();
    }, 20);
    await device.sync().finally(() => clearInterval(ticks));
    vi.restoreAllMocks();
    return server.reports[0].at;
  }
  const moments = [await leaves(0), await leaves(150), await leaves(5000)];
  expect(moments[0]).toBeGreaterThan(200);
  expect(moments).toEqual(Array(3).fill(moments[0]));
});

test("a stalled download does not date the debit back", async () => {
  const { server, device } = await opened();
  onTestFinished(() => void vi.useRealTimers());
  server.answer = (path) => void (path.includes("states") && vi.setSystemTime(2e12));
  await device.sync();
  expect(await device.sent()).toMatchObject([{ time: 2e9 }]);
});

test("a sync reads the shelf anew, whether or not the app has made a list", async () => {
  const { storage, device } = await opened();
  await device.sync({ report: false });
  await device.recommend();
  const get = vi.spyOn(storage, "get");
  await device.sync({ report: false });
  expect(get).toHaveBeenCalledWith("shelf");
});

test("forgetting while a report is made sends zeros", async () => {
  const [{ server, device, spent }, { said }] = [await opened(), pacing];
  vi.spyOn(pacing, "said").mockImplementation((...given) => {
    if (given[1].length === 2) device.forget();
    return said(...given);
  });
  await device.sync();
  expect([server.reports.length, await spent()]).toEqual([1, 0]);
});

test("the gate holds any terms to the allowance, and charges what it lets out", () => {
  const step = { rows: 50, width: 4, tail: 2, share: 1, bound: 1, precision: 10 };
  const round = { step, length: 202, bound: 1024, cost: 2 };
  const terms = (size: number, row = 3, width = 4) => ({
    rows: new Map([[row, Array(width).fill(size)]]),
    tail: [size, -size],
  });
  for (const size of [1e-300, 1e-3, 0.4, 1e9, 1e300]) {
    for (const allowance of [0, 1e-6, 0.3, 2, 9]) {
      const { values, cost } = clip(terms(size), round, 1, allowance);
      expect(cost).toBe((2 * values.reduce((total, each) => total + each ** 2, 0)) / 1024 ** 2);
      expect(cost).toBeLessThanOrEqual(Math.min(allowance, 2));
    }
  }
  expect(clip(terms(1), round, 1, 9).cost).toBeGreaterThan(1.9);
  for (const bad of [terms(NaN), terms(Infinity), terms(1, 50), terms(1, -1), terms(1, 3, 5)]) {
    expect(clip(bad, round, 1, 9)).toEqual({ values: new Int32Array(202), cost: 0 });
  }
  expect(clip(terms(1), round, 1, NaN).cost).toBe(0);
});

test("a function renews the token once in a sync, and the token is remembered", async () => {
  const token = vi.fn(async () => `token-${token.mock.calls.length}`) as Json;
  const { server, storage, device } = await opened({ token });
  server.answer = (_, given) => (given === "token-2" ? undefined : refusal(401, "unauthorised"));
  await expect(device.sync({ report: false })).rejects.toMatchObject({ cause: "unauthorised" });
  await device.sync({ report: false });
  await (await Device.open({ deployment, storage })).sync({ report: false });
  expect(token).toHaveBeenCalledTimes(2);
});

test("an exported device reports no more, until it imports", async () => {
  const { server, device } = await opened();
  const exported = await device.export();
  expect((await device.sync()).refusal?.message).toContain("exported");
  expect(server.reports).toEqual([]);
  await expect(device.importExport(exported.subarray(0, 40))).rejects.toThrow(FormatError);
  expect(await device.importExport(exported)).toBe(0);
  expect((await device.sync()).reported).toBe(true);
});

test("a damaged download is fetched again, and a damaged ledger is never taken for none", async () => {
  const records = new Map();
  const { storage, device } = await opened({ storage: memoryStorage(records) });
  await device.sync({ report: false });
  records.set("shelf", Uint8Array.of(1, 2));
  const again = await Device.open({ deployment, storage });
  await again.sync({ report: false });
  expect((await again.recommend()).items).toHaveLength(10);
  records.set("ledger", Uint8Array.of(1, 2));
  await expect((await Device.open({ deployment, storage })).sync()).rejects.toThrow(FormatError);
});

test.each([
  ["a path in place of the text", "deployment.toml", "must be the text"],
  ["a misspelt key", deployment.replace("min_cohort", "min_cohorts"), "policy.min_cohorts"],
  ["a research sum", deployment.replace('"proved"', '"paillier"'), '"proved"'],
  ["no TLS", deployment.replace("https:", "http:"), "needs TLS"],
  ["another scale than its ratings'", deployment.replace("high = 5", "high = 10"), "another scale"],
])("a deployment file is refused for %s", async (_, text, message) => {
  const { storage } = await opened();
  await expect(Device.open({ deployment: text, storage })).rejects.toThrow(message);
});

test("a deployment file may be saved on Windows", async () => {
  const { device } = await opened({ deployment: `\uFEFF${deployment.replaceAll("\n", "\r\n")}` });
  expect((await device.budget()).allowedEpsilon).toBe(30);
});

test("old plays are merged, and their totals stay", async () => {
  const plays = CASES.find((each) => each.name === "ranking").given.deployment;
  const device = await Device.open({ deployment: plays, storage: memoryStorage() });
  const [kind, version, body] = decode(await device.export()) as Json;
  const events = Array.from({ length: 10_000 }, (_, at) => [
    at + 1,
    `i${at % 2}`,
    1,
    at,
    [],
    false,
  ]);
  await device.importExport(encode([kind, version, { ...body, events }]));
  await device.rate("i0");
  expect([await device.ratings(), (await device.events()).length]).toEqual([
    { i0: 5001, i1: 5000 },
    5002,
  ]);
});

test("in Node, devices share a folder, and erasing leaves nothing of them", async () => {
  const name = mkdtempSync(join(tmpdir(), "hushrec-"));
  onTestFinished(() => rmSync(name, { recursive: true }));
  const { reports } = serve(steps[0].serve);
  const both = await Promise.all(
    [1, 2].map(() => node.Device.open({ deployment, name, token: "token" })),
  );
  await Promise.all(both.map((device, at) => device.rate(`i${at}`, 5)));
  await Promise.all(both.map((device) => device.sync()));
  expect(new Set(reports.map(({ body }) => body.join())).size).toBe(1);
  expect([await both[0].ratings(), (await both[1].sent()).length]).toEqual([{ i0: 5, i1: 5 }, 1]);
  await both[0].erase();
  expect(readdirSync(name).map((file) => readFileSync(join(name, file), "utf8"))).toEqual(["{}"]);
  await expect(both[0].ratings()).rejects.toThrow(InputError);
});
