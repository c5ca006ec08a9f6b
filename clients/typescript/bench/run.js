/** The figures of docs/reference/typescript.md, measured in Chromium. */
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { gzipSync } from "node:zlib";
import { freshApp, launch, PYTHON } from "../test/app.js";

const SCRIPT = `
  import { Device } from "@hushrec/device";
  window.Device = Device;
  window.prover = () => import("./node_modules/@hushrec/device/dist/protocol/proved.js");
  window.prio3 = async () => {
    globalThis.Buffer = (await import("buffer")).Buffer;
    return import("@divviup/prio3");
  };`;
const PYTHON_PROOF = `
import os, timeit, numpy as np
from hushrec.crypto import pine
own, vector = pine.Pine(128_000, 1024), np.resize([2, -3, 0, 1], 128_000)
print(1000 * min(timeit.repeat(lambda: pine.shard(own, vector, bytes(16), os.urandom(224)), number=1, repeat=40)))`;

/**
 * In the page: milliseconds for one run. The CPU time is the mean over all threads of the page's
 * process, and hardly depends on what else the machine does.
 */
async function timed(runs, work, before = () => {}) {
  const times = [];
  let cpu = 0;
  for (let run = 0; run < runs; run++) {
    await before(run);
    const [used, started] = [await cpuTime(), performance.now()];
    await work();
    times.push(Number((performance.now() - started).toFixed(1)));
    cpu += (await cpuTime()) - used;
  }
  times.sort((a, b) => a - b);
  return { least: times[0], median: times[runs >> 1], cpu: Number((cpu / runs).toFixed(1)) };
}

async function proofs() {
  const [{ report }, { Prio3SumVec }] = [await prover(), await prio3()];
  const credential = { secret: new Uint8Array(32), seal: new Uint8Array(128) };
  const figures = {};
  for (const length of [128_000, 1000]) {
    const round = { plan: { digest: new Uint8Array(32) }, turn: [0, 0, 100], bound: 1024 };
    const values = Int32Array.from({ length }, (_, at) => [2, -3, 0, 1][at % 4]);
    figures[`a report of ${length} values`] = await timed(40, () =>
      report(round, values, credential),
    );
  }
  const peer = new Prio3SumVec({ shares: 2, length: 1000, bits: 12, chunkLength: 110 });
  const random = (count) => crypto.getRandomValues(new Uint8Array(count));
  const shard = () => peer.shard(Array(1000).fill(1026), random(16), random(peer.randSize));
  return { ...figures, "@divviup/prio3, 1000 values of 12 bits": await timed(3, shard) };
}

async function lists(model) {
  const file = await (await fetch(`/${model}/file`)).text();
  const deployment = file.replace("https://recommender.invalid", `${location.origin}/${model}`);
  const options = { deployment, token: "token", name: model };
  let device = await Device.open(options);
  const rate = (run) => device.rate(`item-${1 + 7 * (run % 50)}`, 1 + (run % 5));
  for (let run = 100; run < 150; run++) await rate(run);
  const sync = await timed(1, () => device.sync());
  if ((await device.sent())[0].outcome !== "acknowledged") throw new Error("it did not report");
  await device.close();
  device = await Device.open(options);
  return {
    [`${model}: the first sync, with a pulse`]: sync,
    [`${model}: the first list after opening`]: await timed(1, () => device.recommend()),
    [`${model}: recommend, after a rating`]: await timed(300, () => device.recommend(), rate),
    [`${model}: rate`]: await timed(20, () => rate(0)),
  };
}

const root = mkdtempSync(join(tmpdir(), "hushrec-"));
const app = await freshApp(join(root, "app"), SCRIPT, "@divviup/prio3@0.8.0", "buffer");
const browser = await launch();
try {
  const env = {
    ...process.env,
    PYTHONPATH: [process.env.PYTHONPATH, "../../tests"].join(delimiter),
    OMP_NUM_THREADS: "1",
  };
  execFileSync(PYTHON, ["bench/stock.py", join(root, "app/dist")], { env });
  const page = await browser.newPage();
  await page.route("**/v2/reports*", (route) => route.fulfill({ status: 204 }));
  const session = await browser.newBrowserCDPSession();
  await page.exposeFunction("cpuTime", async () => {
    const { processInfo } = await session.send("SystemInfo.getProcessInfo");
    return processInfo.reduce(
      (all, each) => all + 1000 * each.cpuTime * (each.type === "renderer"),
      0,
    );
  });
  await page.addInitScript(`window.timed = ${timed}`);
  await page.goto(app.url);

  await browser.startTracing(page, {
    categories: ["toplevel", "__metadata", "disabled-by-default-devtools.timeline"],
  });
  const figures = {
    ...(await page.evaluate(lists, "factors")),
    ...(await page.evaluate(lists, "ranking")),
  };
  const { traceEvents } = JSON.parse(await browser.stopTracing());
  const main = new Set(
    traceEvents.filter((each) => each.args?.name === "CrRendererMain").map((each) => each.tid),
  );
  const tasks = traceEvents.filter((each) => main.has(each.tid) && each.name === "RunTask");
  const longest = (clock) =>
    tasks.reduce((most, each) => Math.max(most, each[clock] ?? 0), 0) / 1000;

  Object.assign(figures, await page.evaluate(proofs));
  figures["the Python prover, 128000 values"] = {
    least: Number(Number(execFileSync(PYTHON, ["-c", PYTHON_PROOF], { env })).toFixed(1)),
  };
  console.table(figures);
  console.log(
    `The longest of ${tasks.length} main-thread tasks: ${longest("dur")} ms, ${longest("tdur")} of CPU.`,
  );
  const assets = join(root, "app/dist/assets");
  for (const file of readdirSync(assets).filter((name) => /^(index|worker)/.test(name))) {
    console.log(`${file}: ${gzipSync(readFileSync(join(assets, file))).length} bytes gzipped`);
  }
} finally {
  await Promise.all([browser.close(), app.close()]);
  rmSync(root, { recursive: true });
}
