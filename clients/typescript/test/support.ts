import { readFileSync } from "node:fs";
import { vi } from "vitest";
import type { Storage } from "../src/index.ts";

// biome-ignore lint/suspicious/noExplicitAny: the cases are checked by running them
export type Json = any;

export const CASES: Json[] = readFileSync("../conformance.jsonl", "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

export const raw = (base64: string) => new Uint8Array(Buffer.from(base64, "base64"));

export function memoryStorage(records = new Map<string, Uint8Array | undefined>()): Storage {
  let queue: Promise<unknown> = Promise.resolve();
  return {
    get: async (name) => records.get(name),
    async set(changes) {
      for (const [name, value] of changes) records.set(name, value);
    },
    lock(work) {
      const result = queue.then(work);
      queue = result.catch(() => {});
      return result;
    },
  };
}

/** A recommender that has recorded replies. `answer` may put another reply in place of one. */
export function serve(replies: Record<string, string> = {}) {
  const server = {
    replies,
    reports: [] as { body: Uint8Array; at: number }[],
    answer: (_path: string, _token: string): Response | undefined => undefined,
  };
  vi.stubGlobal("fetch", async (url: string, { body, headers }: Json) => {
    const path = new URL(url).pathname;
    if (body) server.reports.push({ body, at: performance.now() });
    const usual = body
      ? new Response(null, { status: 204 })
      : path in replies
        ? new Response(raw(replies[path]))
        : refusal(404, "not-found");
    return server.answer(path, headers.Authorization.slice("Bearer ".length)) ?? usual;
  });
  return server;
}

export const refusal = (status: number, type: string) =>
  Response.json({ type, detail: type }, { status });
