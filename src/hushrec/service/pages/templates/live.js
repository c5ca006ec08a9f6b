// The pages work without this script. It updates their `data-live` parts in place.
"use strict";

const POLL_MILLISECONDS = 2000;
const CONTROLS = "a, button, input:not([type=hidden]), .scroll";
const byId = (id) => document.getElementById(id);
let latest = 0;

function update(part, fresh) {
  if (part.innerHTML === fresh.innerHTML) return;
  const all = (selector) => [...part.querySelectorAll(selector)];
  const focused = all(CONTROLS).indexOf(document.activeElement);
  const scrolled = all(".scroll").map((table) => [table.scrollLeft, table.scrollTop]);
  part.replaceChildren(...fresh.childNodes);
  all(".scroll").forEach((table, n) => table.scrollTo(...(scrolled[n] ?? [0, 0])));
  if (focused >= 0) (all(CONTROLS)[focused] ?? all(CONTROLS).at(-1))?.focus({ preventScroll: true });
}

async function refresh() {
  const turn = ++latest;
  const response = await fetch(location.href).catch(() => null);
  const text = response?.ok && (await response.text().catch(() => null));
  if (turn !== latest) return;
  byId("unreachable").hidden = Boolean(text);
  if (!text) return;
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (fresh.getElementById("sign-in")) return location.reload();
  for (const part of document.querySelectorAll("[data-live]")) {
    update(part, fresh.getElementById(part.id));
  }
}

async function poll() {
  if (!document.hidden && document.querySelector("[data-poll]")) await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

function search() {
  const address = new URL(location.href);
  address.searchParams.set("q", byId("q").value);
  history.replaceState(null, "", address);
  refresh();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.id === "search") {
    event.preventDefault();
    search();
  } else if ("quick" in form.dataset) {
    event.preventDefault();
    const body = new URLSearchParams(new FormData(form, event.submitter));
    form.ariaBusy = "true";
    await fetch(location.href, { method: "POST", body, redirect: "manual" }).catch(() => null);
    form.ariaBusy = null;
    await refresh();
  }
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
