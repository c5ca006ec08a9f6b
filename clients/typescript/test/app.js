/** What the browser's tests and benchmarks share: Chromium, and a fresh app with the package. */
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { build, preview } from "vite";

export const PYTHON = process.env.PYTHON ?? "python3";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const paths = process.env.PATH.split(delimiter).flatMap((folder) =>
  NAMES.map((name) => join(folder, name)),
);

export const CHROMIUM = process.env.CHROMIUM ?? paths.find((path) => existsSync(path));

export const launch = () => chromium.launch({ executablePath: CHROMIUM });

/** Pack the package, install it into a new Vite app whose page runs `script`, and serve that. */
export async function freshApp(root, script, ...packages) {
  const npm = (cwd, ...given) =>
    execFileSync("npm", ["--loglevel=error", ...given], { cwd, encoding: "utf8" });
  mkdirSync(root);
  const tarball = npm(".", "pack", "--pack-destination", root).trim().split("\n").at(-1);
  writeFileSync(join(root, "package.json"), '{ "type": "module" }');
  npm(root, "install", "--prefer-offline", "--no-audit", `./${tarball}`, ...packages);
  writeFileSync(join(root, "main.js"), script);
  writeFileSync(
    join(root, "index.html"),
    '<link rel="icon" href="data:,"><script type="module" src="./main.js"></script>',
  );
  await build({ root, logLevel: "warn" });
  const server = await preview({ root, preview: { host: "127.0.0.1", port: 0 } });
  return { url: new URL(server.resolvedUrls.local[0]).origin, close: () => server.close() };
}
