/** The packed package in a fresh Vite app, in Chromium, against real servers and Python devices. */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { gzipSync } from "node:zlib";
import type { Browser, BrowserContext, Page } from "playwright-core";
import { createServer } from "vite";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { CHROMIUM, freshApp, launch, PYTHON } from "./app.js";
import type { Json } from "./support.ts";

const test = it.skipIf(!CHROMIUM);

const SCRIPT = `import * as hushrec from "@hushrec/device"; window.hushrec = hushrec;`;
const RATINGS = { i0: 5, i5: 4, i10: 5, i3: 1, i8: 2, i16: 3 };
const CROWD = ["p0", "p1", "p2"];

const ends: (() => unknown)[] = [];
let [browser, root, url, deployment]: [Browser, string, string, string] = [] as Json;
let python: (name: string, ...given: unknown[]) => Promise<Json>;

function started(script: string, ...given: string[]) {
  const env = { ...process.env, BROWSER: "true" };
  const child = spawn(PYTHON, [script, ...given], { env, stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  return {
    child,
    exited: once(child, "exit"),
    line: async (): Promise<string> => (await lines.next()).value,
  };
}

beforeAll(async () => {
  root = mkdtempSync(join(tmpdir(), "hushrec-"));
  ends.push(() => rmSync(root, { recursive: true }));
  const app = await freshApp(join(root, "app"), SCRIPT);
  const { child, exited, line } = started("test/servers.py", root, app.url);
  ends.push(app.close, () => child.stdin.end() && exited);
  python = async (...call) => {
    child.stdin.write(`${JSON.stringify(call)}\n`);
    return JSON.parse(await line());
  };
  [browser, url, deployment] = [await launch(), app.url, await python("deployment")];
  ends.push(() => browser.close());
  for (const [at, name] of CROWD.entries()) {
    const own = Array.from({ length: 14 }, (_, n) => [`i${2 * n + at}`, 1 + ((n + at * n) % 5)]);
    await python("rate", name, Object.fromEntries(own));
  }
});

afterAll(async () => {
  for (const end of ends.reverse()) await end();
});

/** A browser profile of its own, with a token that its page fetches through a function. */
async function profile(name: string): Promise<BrowserContext> {
  const [context, token] = [await browser.newContext(), await python("token", name)];
  onTestFinished(() => context.close());
  await context.addInitScript(`window.token = async () => "${token}"`);
  return context;
}

/** `call` runs a verb of the page's device, and gives an error as its class and cause. */
async function tab(context: BrowserContext, file = deployment, address = url) {
  const page = await context.newPage();
  const open = () =>
    page.evaluate(
      `hushrec.Device.open({ deployment: ${JSON.stringify(file)}, token }).then((own) => void (window.device = own))`,
    );
  await page.goto(address);
  await page.waitForFunction("window.hushrec");
  await open();
  const call = (verb: string, ...given: unknown[]): Promise<Json> =>
    page.evaluate(
      `device.${verb}(...${JSON.stringify(given)}).catch((error) => ({ thrown: error instanceof hushrec[error.name] && error.name, cause: error.cause }))`,
    );
  return { page, open, call };
}

function requestsOf(page: Page): unknown[] {
  const requests: unknown[] = [];
  page.on("request", (request) => {
    const { authorization: _, ...headers } = request.headers();
    requests.push([request.method(), request.url(), headers, request.postDataBuffer()?.length]);
  });
  return requests;
}

test("the app's whole bundle is at most 60 kB gzipped", () => {
  const assets = join(root, "app/dist/assets");
  const sizes = readdirSync(assets).map(
    (file) => gzipSync(readFileSync(join(assets, file))).length,
  );
  expect(sizes).toHaveLength(2);
  expect(sizes[0] + sizes[1]).toBeLessThanOrEqual(60_000);
});

test.each(["factors", "ranking"])(
  "browsers and Python train %s together, and list alike",
  async (model) => {
    const [rater, idler] = [
      await tab(await profile(`${model}-a`)),
      await tab(await profile(`${model}-b`)),
    ];
    const [sent, sentIdly] = [requestsOf(rater.page), requestsOf(idler.page)];
    await rater.call("importRatings", RATINGS, { i10: 20, i5: 10 });
    await python("train", model, 3, 5);
    for (let round = 0; round < 3; round++) {
      const synced = await Promise.all([rater.call("sync"), idler.call("sync")]);
      expect(synced).toMatchObject(Array(2).fill({ reported: true, refusal: null }));
      await python("sync", ...CROWD);
      await expect
        .poll(async () => (await python("cohorts")).past)
        .toEqual(Array(round + 1).fill(5));
    }
    await Promise.all([rater.call("sync"), idler.call("sync")]);
    await python("rate", model, RATINGS, { i10: 20, i5: 10 });
    await python("sync", model);
    const { items, scores } = await python("recommend", model);
    const near = scores.map((score: number) => expect.closeTo(score, 3));
    expect(await rater.call("recommend", { n: 10 })).toEqual({
      items,
      scores: near,
      fallback: false,
    });

    // What was rated shows in the ledger, and in no request.
    const reports = await rater.call("sent");
    expect(reports.filter((each: Json) => each.model === model)).toHaveLength(3);
    expect(sent.filter(([method]: Json) => method === "POST")).toHaveLength(reports.length);
    expect(sentIdly).toEqual(sent);
    expect((await rater.call("budget")).lifetimeEpsilon).toBeGreaterThan(100);
    expect((await idler.call("budget")).lifetimeEpsilon).toBe(0);
  },
);

test("the trained model works offline, and after a reload", async () => {
  const context = await profile("offline");
  const { page, open, call } = await tab(context);
  await call("sync");
  await context.route("**/v2/**", (route) => route.abort("internetdisconnected"));
  await call("rate", "i4", 5);
  const listed = await call("recommend");
  expect([listed.items.length, listed.fallback]).toEqual([10, false]);
  await page.reload();
  await open();
  await context.setOffline(true);
  expect(await call("sync", { attempts: 1 })).toEqual({ thrown: "Refusal", cause: "unavailable" });
  expect(await call("rate", "i4", 6)).toEqual({ thrown: "InputError" });
  expect([await call("ratings"), await call("recommend")]).toEqual([{ i4: 5 }, listed]);
  await call("erase");
  expect(await call("ratings")).toEqual({ thrown: "InputError" });
  await context.setOffline(false);
  await open();
  expect(await call("ratings")).toEqual({});
});

test("two tabs report once, and a tab that is closed in mid-sync loses nothing", async () => {
  const context = await profile("tabs");
  const tabs = [await tab(context), await tab(context)];
  await Promise.all(tabs.map(({ call }, at) => call("rate", `i${at}`, 5)));
  await python("train", "ranking", 3, 3);
  const bodies: string[] = [];
  context.on(
    "request",
    (request) =>
      void (
        request.method() === "POST" &&
        bodies.push(String(request.postDataBuffer()?.toString("hex")))
      ),
  );
  await Promise.all(tabs.map(({ call }) => call("sync")));
  expect([new Set(bodies).size, (await python("cohorts")).open]).toEqual([1, 1]);
  await python("sync", "p0", "p1");
  await expect.poll(async () => (await python("cohorts")).past).toEqual([3]);

  await context.route("**/v2/reports*", () => tabs[0].page.close(), { times: 1 });
  await expect(tabs[0].call("sync")).rejects.toThrow("closed");
  const { call } = tabs[1];
  const spent = await call("budget");
  expect(await call("sent")).toMatchObject([{ outcome: "acknowledged" }, { outcome: "pending" }]);
  expect(await call("sync")).toMatchObject({ reported: true });
  expect([new Set(bodies).size, (await python("cohorts")).open]).toEqual([2, 1]);
  expect([await call("budget"), await call("ratings")]).toEqual([spent, { i0: 5, i1: 5 }]);
});

test("a person moves from Python to a browser and back, with their ledger", async () => {
  const { page, call } = await tab(await profile("mover"));
  await python("train", "ranking", 3, 3);
  await python("rate", "old", RATINGS);
  expect(await python("sync", "old")).toEqual([true]);
  expect(
    await page.evaluate(`device.importExport(Uint8Array.from([${await python("export", "old")}]))`),
  ).toBe(6);
  expect(await call("sync")).toMatchObject({ reported: false, refusal: null });
  await call("rate", "i29", 4);
  const { lifetimeEpsilon } = await call("budget");
  const exported = await page.evaluate("device.export().then((bytes) => [...bytes])");
  expect(lifetimeEpsilon).toBeGreaterThan(100);
  expect(await python("import_export", "old", exported)).toEqual([
    { ...RATINGS, i29: 4 },
    expect.closeTo(lifetimeEpsilon, 4),
  ]);
});

test("a page of another origin is kept out; Vite's own server and an app's storage work", async () => {
  const vite = await createServer({
    root: join(root, "app"),
    logLevel: "error",
    server: { host: "127.0.0.1", port: 0 },
  });
  onTestFinished(() => vite.close());
  const { page, call } = await tab(
    await profile("other"),
    deployment,
    (await vite.listen()).resolvedUrls?.local[0],
  );
  expect(await call("sync", { attempts: 1 })).toEqual({ thrown: "Refusal", cause: "unavailable" });
  const stored = await page.evaluate(`(async (records) => {
    const storage = { get: async (name) => records.get(name), set: async (all) => all.forEach((value, name) => records.set(name, value)) };
    const options = { deployment: ${JSON.stringify(deployment)}, storage };
    const first = await hushrec.Device.open(options);
    await first.rate("i1", 2);
    await first.close();
    return (await hushrec.Device.open(options)).ratings();
  })(new Map())`);
  expect([stored, await call("ratings")]).toEqual([{ i1: 2 }, {}]);
});

test("the same tarball works in Node", async () => {
  await python("train", "ranking", 3, 3);
  const script = `import { Device } from "@hushrec/device";
    const device = await Device.open(${JSON.stringify({ deployment, token: await python("token", "node") })});
    await device.rate("i2", 4);
    console.log((await device.sync()).reported, (await device.recommend()).items.length);`;
  const printed = execFileSync("node", ["--input-type=module"], {
    cwd: join(root, "app"),
    input: script,
  });
  expect(String(printed)).toBe("true 10\n");
});

test("apps with the old keys and with the new report to one pulse, and keep their ledgers", async () => {
  const [updated, lagging] = [await profile("updated"), await tab(await profile("lagging"))];
  const before = await tab(updated);
  await python("train", "ranking", 3, 3);
  await before.call("rate", "i1", 5);
  await before.call("sync");
  await python("rotate");
  const { call } = await tab(updated, await python("deployment"));
  const spent = await call("budget");
  expect([spent, await call("modelVersion")]).toEqual([await before.call("budget"), null]);
  await python("go_live");
  await python("cohorts", "pulse");
  const synced = await Promise.all([call("sync"), lagging.call("sync")]);
  expect(synced).toMatchObject(Array(2).fill({ reported: true, refusal: null }));
  expect(await python("cohorts", "pulse")).toMatchObject({ open: 2, rejected: 0 });
  expect((await call("budget")).lifetimeEpsilon).toBeGreaterThan(spent.lifetimeEpsilon);
});

test("the example shop reports, and its list follows a purchase", async () => {
  const { child, exited, line } = started("example/serve.py");
  onTestFinished(async () => void (child.kill() && (await exited)));
  const page = await (await profile("shopper")).newPage();
  await page.goto(String((await line()).match(/http\S+\d/)));
  await page.getByText(/Reports sent: [1-9]/).waitFor();
  const title = await page.locator("li b").first().innerText();
  await page.getByRole("button", { name: "Buy" }).first().click();
  await page.getByText(`Because you bought ${title}`).first().waitFor();
  // The first item now has the same tags, so neither purchase alone lifts a third.
  await page.getByRole("button", { name: "Buy" }).first().click();
  await page.getByText("Because you bought from brand").first().waitFor();
  expect(await page.locator("li b").allInnerTexts()).not.toContain(title);
});
