"use strict";
// Everything from the model goes in as text, never as markup.
const $ = (selector) => document.querySelector(selector);
const make = (tag, className, ...children) => {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
};
const visible = (text) => text.replaceAll("\n", "↵").replaceAll(" ", "·");
const viewer = { trace: null, chosen: null, onChoose: () => {}, undescribed: "This position was not described." };

function begin(trace) {
  Object.assign(viewer, { trace, chosen: null });
  const { pair, is_toy, lens, dictionary } = trace.sources;
  const { temperature, seed } = trace.sampling;
  $("#facts").textContent = [trace.model, temperature ? `temperature ${temperature}, seed ${seed}` : "greedy", trace.software].join(" · ");
  $("#toy").hidden = !is_toy;
  $("#verbalizer .source").textContent = pair ? `From ${pair}${is_toy ? ", a toy" : ""}` : "";
  $("#lens .source").textContent = `What each block’s output leans toward saying, by ${lens ? `the Jacobian lens ${lens}` : "the logit lens, which is rough in early blocks"}`;
  $("#features .source").textContent = dictionary ? `The strongest of ${dictionary[0]}, at ${dictionary[1]}` : "";
  $("#transcript").replaceChildren();
  trace.tokens.forEach(draw);
  $("#views").hidden = false;
}

function draw(token, position) {
  const node = $("#transcript").children[position] ?? $("#transcript").appendChild(make("span", token.part));
  node.textContent = token.text;
  node.classList.toggle("described", Boolean(token.description?.pieces.length));
}

function description({ description }) {
  if (!viewer.trace.sources.pair) return [make("p", "aside", "No pair is loaded. Name one with --pair.")];
  if (!description) return [make("p", "aside", viewer.undescribed)];
  if (description.problem) return [make("p", "problem", `No description: ${description.problem}.`)];
  const control = description.swapped_cosine === null ? "no other position has a description to compare" : `with other positions’ descriptions, ${description.swapped_cosine.toFixed(3)}`;
  return [
    make("p", "description", ...description.pieces.map(([text, isMissing]) => (isMissing ? make("mark", "name", text) : text))),
    make("p", "aside score", `Cosine of the reconstruction: ${description.cosine.toFixed(3)}; ${control}.`),
  ];
}

function words({ words }) {
  if (!words.length) return make("p", "aside", "They are read when the reply has ended.");
  const cell = ([word, probability]) => make("td", "", make("code", "", visible(word)), " ", make("small", "", `${Math.round(100 * probability)}%`));
  const row = (block, at) => make("tr", block === viewer.trace.block ? "passes" : "", make("th", "", `Block ${block}`), ...words[at].map(cell));
  return make("table", "", ...viewer.trace.sources.lens_blocks.map(row));
}

function features({ features }) {
  if (!viewer.trace.sources.dictionary) return [make("p", "aside", "No dictionary is loaded. Name one with --dict.")];
  if (!features.length) return [make("p", "aside", viewer.trace.end ? "None is active." : "They are read when the reply has ended.")];
  return features.map(([feature, value]) => make("code", "", `#${feature} ${value.toPrecision(3)}`));
}

function show() {
  const { trace, chosen } = viewer;
  const token = trace.tokens[chosen];
  if (!token) return;
  const length = token.norm ? ` Its length is ${token.norm.toPrecision(3)}.` : "";
  $("#place").replaceChildren(`The output of block ${trace.block} at position ${chosen}, after consuming `, make("code", "", visible(token.text) || "part of a character"), `.${length}`);
  $("#so-far").textContent = trace.tokens.slice(0, chosen + 1).map(({ text }) => text).join("");
  $("#so-far").scrollTop = $("#so-far").scrollHeight;
  $("#verbalizer .found").replaceChildren(...description(token));
  $("#lens .found").replaceChildren(words(token));
  $("#features .found").replaceChildren(...features(token));
}

function choose(position) {
  if (!viewer.trace?.tokens[position]) return;
  viewer.chosen = position;
  $(".chosen")?.classList.remove("chosen");
  $("#transcript").children[position].classList.add("chosen");
  $(".chosen").scrollIntoView({ block: "nearest" });
  viewer.onChoose(position);
  show();
}

$("#transcript").addEventListener("click", ({ target }) => choose([...$("#transcript").children].indexOf(target)));
document.addEventListener("keydown", (event) => {
  if (!viewer.trace || event.target.matches?.("textarea") || event.altKey || event.ctrlKey || event.metaKey) return;
  const { tokens } = viewer.trace;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  let position = { Home: 0, End: tokens.length - 1 }[event.key] ?? (viewer.chosen ?? 0) + step;
  while (step && event.shiftKey && tokens[position] && !tokens[position].description) position += step;
  if (Number.isNaN(position)) return;
  event.preventDefault();
  choose(position);
});

const saved = JSON.parse($("#data").textContent);
if (saved) {
  begin(saved);
  $("#status").textContent = saved.end === "length" ? "The reply was cut off at its limit of tokens." : "";
  const described = saved.tokens.findLastIndex((token) => token.description);
  choose(described < 0 ? saved.tokens.length - 1 : described);
}
