import { Device } from "@hushrec/device";

const find = (selector) => document.querySelector(selector);
const text = async (path, method) => (await fetch(path, { method })).text();

// Both come from the shop's own server, never from the recommender.
const device = await Device.open({
  deployment: await text("/deployment.toml"),
  token: () => text("/token", "POST"),
});

async function show() {
  const { items } = await device.recommend({ n: 10 });
  const [listed, reasons] = [await device.catalogue(items), await device.explain(items)];
  const bought = await device.catalogue(Object.keys(await device.ratings()));
  const titles = new Map(bought.map((item) => [item.id, item.title]));
  // Purchases that are alike stand in for each other, so that `explain` names none. Tags then do.
  const tags = new Set(bought.flatMap((item) => item.tags));
  const reason = (item) =>
    titles.get(reasons[item.id]) ??
    item.tags.filter((tag) => tags.has(tag)).map((tag) => `from ${tag}`)[0];
  find("#list").replaceChildren(...listed.map((item) => card(item, reason(item))));
  find("#bought").textContent = [...titles.values()].join(", ") || "Nothing yet.";
}

function card(item, reason) {
  const card = find("template").content.cloneNode(true);
  const [title, tags, why, buy, dismiss] = card.querySelectorAll("b, small, em, button");
  title.textContent = item.title;
  tags.textContent = item.tags.join(" · ");
  why.textContent = reason ? `Because you bought ${reason}` : "";
  buy.onclick = () => device.rate(item.id).then(show);
  dismiss.onclick = () => device.dismiss(item.id).then(show);
  return card;
}

// A sync follows the clock and never a click, so that its time says nothing about purchases.
let shownVersion;
async function sync() {
  try {
    const { modelVersion: version } = await device.sync({ attempts: 1 });
    const [sent, { periodEpsilon, allowedEpsilon }] = [await device.sent(), await device.budget()];
    const model = version
      ? `Model ${version}.`
      : "The first model is in training; until then tags decide.";
    const spent = `ε = ${periodEpsilon.toFixed(1)} of ${allowedEpsilon}`;
    find("#status").textContent = `${model} Reports sent: ${sent.length}. Privacy spent: ${spent}.`;
    if (version !== shownVersion) await show();
    shownVersion = version;
  } catch (error) {
    find("#status").textContent = `No sync: ${error.message}. The lists work all the same.`;
  }
}

find("#forget").onclick = () => device.forget().then(show);
sync();
setInterval(sync, 5000);
if ((await device.catalogue()).length) await show();
