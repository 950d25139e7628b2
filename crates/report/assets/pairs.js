// The pair browser. Passages reach the page only through textContent, so they stay text.
"use strict";
const PAGE = 6;
const data = JSON.parse(document.getElementById("data").textContent);
const [filters, list, count, more] = ["filters", "list", "count", "more"].map((id) => document.getElementById(id));
const pairs = data.pairs.map(([a, b, question, different, weight, gaps]) => (
  { passages: [data.passages[a], data.passages[b]], question, different, weight, gaps }
));
let chosen = [];

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function quoted(tag, className, text) {
  return Object.assign(element(tag, className, text), { lang: list.dataset.language, dir: "auto" });
}

function passageView(passage) {
  const facts = [passage.id, ...passage.by, passage.stance && `stance: ${passage.stance}`];
  if (passage.yes !== null) facts.push(`model’s yes: ${Math.round(100 * passage.yes)}%`);
  return element("div", "", element("p", "aside", facts.filter(Boolean).join(" · ")), quoted("p", "text", passage.text));
}

function pairView(pair) {
  const gap = pair.gaps[filters.reading.value];
  const measured = gap === null ? "dropped by matching" : `adjusted gap ${gap.toFixed(2)} · weight ${pair.weight}`;
  const kind = element("p", "aside", `${pair.different ? "Disagree" : "Agree"} · ${measured}`);
  const header = element("header", "", quoted("b", "", data.questions[pair.question]), kind);
  return element("article", pair.different ? "pair different" : "pair", header, ...pair.passages.map(passageView));
}

function showMore() {
  list.append(...chosen.slice(list.children.length, list.children.length + PAGE).map(pairView));
  count.textContent = `Showing ${list.children.length} of ${chosen.length} pairs`;
  more.hidden = list.children.length === chosen.length;
}

function choose() {
  const search = filters.search.value.trim().toLowerCase();
  const found = new Set(data.passages.filter((p) => [p.id, ...p.by, p.text].join("\n").toLowerCase().includes(search)));
  const fits = (field, value) => field.value === "" || field.value === String(value);
  chosen = pairs.filter((pair) => (
    fits(filters.question, pair.question) && fits(filters.kind, pair.different) && pair.passages.some((p) => found.has(p))
  ));
  const order = Number(filters.order.value);
  const rank = (pair) => (pair.gaps[filters.reading.value] === null ? 1e9 : order * pair.gaps[filters.reading.value]);
  if (order) chosen.sort((a, b) => rank(a) - rank(b));
  list.replaceChildren();
  showMore();
}

data.questions.forEach((question, index) => filters.question.add(new Option(question, index)));
filters.addEventListener("input", choose);
filters.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", showMore);
choose();
