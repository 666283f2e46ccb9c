"use strict";
const PAGE = 30;
const [search, count, list, more, data] = ["search", "count", "features", "more", "data"].map(
  (id) => document.getElementById(id),
);
const { layers, features, rules } = JSON.parse(data.textContent);
const byId = new Map(features.map((feature) => [feature.id, feature]));
for (const feature of features) {
  const spans = feature.spans.map(([before, token]) => before + token);
  feature.text = [feature.description, ...spans].join("\n").toLowerCase();
  feature.rules = [];
}
for (const rule of rules) {
  for (const id of [...rule.premises, rule.conclusion]) byId.get(id).rules.push(rule);
}

// Strings among the children become text nodes, so nothing in the data is ever read as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const muted = (text) => element("span", { className: "muted" }, text);
const oneLine = (text) => text.replaceAll("\n", "↵");
const link = (id) => element("div", {}, element("a", { href: `#${id}` }, `#${id}`), ` ${byId.get(id).description}`);
const row = (tag, ...cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));

function ruleTable(own) {
  const rows = own.map((rule) =>
    row(
      "td",
      rule.premises.map(link),
      link(rule.conclusion),
      `${rule.confidence.toFixed(3)} (${rule.joint} of ${rule.support})`,
      [rule.label ?? "", " ", muted(rule.rationale ?? "")],
    ),
  );
  return element("table", {}, row("th", "If", "Then", "Confidence", "Label"), ...rows);
}

function presence({ id, threshold, precision, recall, counted_as: name }) {
  if (precision === null) return "";
  const figures = `Above ${threshold.toFixed(2)}, on fresh spans: precision ${precision.toFixed(2)}, recall ${recall?.toFixed(2) ?? "unknown"}.`;
  const part = name === null ? " It takes no part in rules." : name === id ? "" : ` In rules it is counted as #${name}.`;
  return element("p", { className: "muted" }, figures + part);
}

function card(feature, open) {
  const bars = feature.layers.map((value, index) => element("label", {}, element("meter", { value }), muted(`layer ${layers[index]}`)));
  const spans = feature.spans.map(([before, token, strength]) =>
    element("div", { className: "span" }, muted(`${strength.toFixed(2)} `), oneLine(before), element("mark", {}, oneLine(token))),
  );
  const details = element("details", { open }, element("summary", {}, `Rules: ${feature.rules.length}`));
  details.addEventListener("toggle", () => details.append(ruleTable(feature.rules)), { once: true });
  return element(
    "article",
    {},
    element("h3", {}, muted(`#${feature.id} `), feature.description, muted(` · top spans fit: ${feature.grade ?? "no answer"}`)),
    presence(feature),
    element("div", { className: "layers" }, ...bars),
    ...spans,
    feature.rules.length ? details : "",
  );
}

let found = [];

function extend() {
  const shown = list.childElementCount;
  list.append(...found.slice(shown, shown + PAGE).map((feature) => card(feature, found.length === 1)));
  more.hidden = list.childElementCount === found.length;
}

function show() {
  const query = search.value.trim().toLowerCase();
  const described = (feature) => feature.description.toLowerCase().includes(query);
  found = features.filter((feature) => (/^#\d+$/.test(query) ? `#${feature.id}` === query : feature.text.includes(query)));
  found.sort((a, b) => described(b) - described(a));
  count.textContent = `${found.length} of ${features.length} features`;
  list.replaceChildren();
  extend();
}

function follow() {
  search.value = location.hash;
  show();
  scrollTo(0, 0);
}

search.addEventListener("input", show);
more.addEventListener("click", extend);
addEventListener("hashchange", follow);
// A link to the address that the page already has changes nothing, and so fires no event.
list.addEventListener("click", (event) => event.target.hash === location.hash && follow());
follow();
