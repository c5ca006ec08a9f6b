/** The HTTP client. Every request is safe to repeat, so failures that may pass are retried. */
import * as v from "valibot";
import { until } from "../deadline.ts";
import { InputError, Refusal } from "../errors.ts";
import type { Bytes } from "../formats.ts";

const PROBLEM = v.object({ type: v.string(), detail: v.string() });
const CAUSE_OF_STATUS: Record<number, string> = {
  401: "unauthorised",
  408: "unavailable",
  413: "too-large",
  429: "rate-limited",
};
const MOST_SECONDS = 300;

export function checkedToken(given: string): string {
  if (typeof given === "string" && /^[!-~]+$/.test(given.trim())) return given.trim();
  throw new InputError("a token is one word of ASCII characters; copy it again");
}

export async function request(
  url: string,
  token: string,
  attempts: number,
  body?: Bytes,
): Promise<Bytes> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await once(url, token, body);
    } catch (error) {
      if (!((error as Refusal).passing && attempt < attempts)) throw error;
    }
    await until(performance.now() + Math.min(125 * 2 ** attempt, 30_000) * (0.5 + Math.random()));
  }
}

async function once(url: string, token: string, body?: Bytes): Promise<Bytes> {
  const { origin } = new URL(url);
  const unreachable = () => {
    const advice = "check the connection, and that the recommender's --origins name this page";
    throw new Refusal("unavailable", `cannot reach ${origin}; ${advice}`);
  };
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: {
      Authorization: `Bearer ${token}`,
      ...(body && { "Content-Type": "application/octet-stream" }),
    },
    body,
    // A page's address can name the item that the person is looking at.
    referrerPolicy: "no-referrer",
    credentials: "omit",
    redirect: "error",
    signal: AbortSignal.timeout(1000 * MOST_SECONDS),
  }).catch(unreachable);
  if (response.ok) return new Uint8Array(await response.arrayBuffer().catch(unreachable));
  const [problem, { status }] = [await response.json().catch(() => {}), response];
  if (v.is(PROBLEM, problem)) throw new Refusal(problem.type, problem.detail.slice(0, 1000));
  const cause = CAUSE_OF_STATUS[status] ?? (status < 500 ? "malformed" : "unavailable");
  throw new Refusal(cause, `${origin} answered with status ${status}`);
}
