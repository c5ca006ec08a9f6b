// The pages work without this script. It updates their `data-live` parts in place.
"use strict";

const POLL_MILLISECONDS = 2000;
const LATE_MILLISECONDS = 5000;
const LOST_MILLISECONDS = 30000;
const DOUBLE_CLICK_MILLISECONDS = 500;
const CONTROLS = "a, button, input:not([type=hidden]), summary, .scroll";
const byId = (id) => document.getElementById(id);
let latest = 0;
let acting = false;
let actedOn = null;
let settling;

function showLost(lost) {
  byId("unreachable").hidden = !lost;
}

// Gives the page that the server answers with, or null. A server that hangs shows as lost.
async function load(options) {
  const late = setTimeout(showLost, LATE_MILLISECONDS, true);
  const signal = AbortSignal.timeout(LOST_MILLISECONDS);
  const response = await fetch(location.href, { ...options, signal }).catch(() => null);
  const text = response?.ok && (await response.text().catch(() => null));
  clearTimeout(late);
  showLost(!text);
  return text ? new DOMParser().parseFromString(text, "text/html") : null;
}

function update(part, fresh) {
  const all = (selector, within = part) => [...within.querySelectorAll(selector)];
  all("details", fresh).forEach((details, n) => (details.open = all("details")[n]?.open));
  if (part.innerHTML === fresh.innerHTML) return;
  const focused = all(CONTROLS).indexOf(document.activeElement);
  const scrolled = all(".scroll").map((table) => [table.scrollLeft, table.scrollTop]);
  part.replaceChildren(...fresh.childNodes);
  all(".scroll").forEach((table, n) => table.scrollTo(...(scrolled[n] ?? [0, 0])));
  if (focused >= 0) (all(CONTROLS)[focused] ?? all(CONTROLS).at(-1))?.focus({ preventScroll: true });
}

async function refresh(options) {
  const turn = ++latest;
  const fresh = await load(options);
  if (!fresh) return;
  if (fresh.getElementById("sign-in")) return location.reload();
  // The server tells each piece of news once, so even a page that came too late counts for it.
  const news = fresh.querySelector("#news > *");
  if (news) byId("news").replaceChildren(news);
  if (turn !== latest) return options && refresh();
  for (const part of document.querySelectorAll("[data-live]")) {
    update(part, fresh.getElementById(part.id));
  }
}

async function poll() {
  const wanted = document.querySelector("[data-poll], #unreachable:not([hidden])");
  if (wanted && !document.hidden && !acting) await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

async function post(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  form.ariaBusy = "true";
  await refresh({ method: "POST", body });
  form.ariaBusy = null;
}

// A change moves the lists, so the second half of a double click would land on another title.
async function change(form, button) {
  const item = form.elements.namedItem("item").value;
  const marks = document.body.classList;
  if (acting || (marks.contains("settling") && item !== actedOn)) return;
  [acting, actedOn] = [true, item];
  clearTimeout(settling);
  marks.add("settling");
  await post(form, button);
  acting = false;
  settling = setTimeout(() => marks.remove("settling"), DOUBLE_CLICK_MILLISECONDS);
}

function search() {
  const address = new URL(location.href);
  address.searchParams.set("q", byId("q").value);
  history.replaceState(null, "", address);
  refresh();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("#search, #sync, [data-change]")) return;
  event.preventDefault();
  if (form.id === "search") search();
  else if (form.id === "sync") post(form, event.submitter);
  else change(form, event.submitter);
});

let typing;
byId("q")?.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(search, 120);
});

// The demo's address carries its token after the #, which a browser sends to no server.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
if (token) {
  history.replaceState(null, "", location.pathname);
  if (byId("sign-in")) {
    byId("token").value = token;
    byId("sign-in").submit();
  }
}

setTimeout(poll, POLL_MILLISECONDS);
