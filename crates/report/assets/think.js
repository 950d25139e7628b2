"use strict";
// The transcript, and the views of its chosen token. Everything from the model goes in as text, never as markup.
const $ = (selector) => document.querySelector(selector);
const make = (tag, className, ...children) => {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
};
const visible = (text) => text.replaceAll("\n", "↵").replaceAll(" ", "·");
const percent = (share) => (share < 0.0001 ? "0%" : `${Number((100 * share).toPrecision(2))}%`);
const ENDINGS = { stop: "The reply has ended.", length: "The reply was cut off at its limit of tokens.", stopped: "The reply was stopped." };
const say = (text) => ($("#status").textContent = text);
const viewer = {
  trace: null,
  chosen: null,
  pinned: null,
  undescribed: "This position was not described.",
  // The live page replaces these.
  onChoose() {},
  onMove() {},
  async readWord(word) {
    throw new Error(`this saved page does not hold “${word}”, and the box lists the words that it holds`);
  },
};

function begin(trace) {
  Object.assign(viewer, { trace, chosen: null });
  const { pair, is_toy, lens, dictionary } = trace.sources;
  const { temperature, seed } = trace.sampling ?? {};
  $("#facts").textContent = [trace.model, temperature ? `temperature ${temperature}, seed ${seed}` : "greedy", trace.software].join(" · ");
  $("#toy").hidden = !is_toy;
  $("#verbalizer").hidden = $("#jump").hidden = !pair;
  $("#verbalizer .source").textContent = `From ${pair}${is_toy ? ", a toy" : ""}`;
  $("#lens .source").textContent = `What each block’s output leans toward saying, by ${lens ? `the Jacobian lens ${lens}` : "the logit lens, which is rough in early blocks"}. Click a word to pin it.`;
  $("#features").hidden = !dictionary;
  $("#features .source").textContent = dictionary ? `The strongest of ${dictionary[0]}, at ${dictionary[1]}, each with what it responds to most` : "";
  $("#transcript").replaceChildren();
  trace.tokens.forEach(draw);
  $("#views").hidden = $("#save").hidden = false;
  drawStrip();
}

function draw(token, position) {
  const node = $("#transcript").children[position] ?? $("#transcript").appendChild(make("span", token.part));
  node.textContent = token.text;
  node.classList.toggle("described", Boolean(token.description?.pieces.length));
}

/** A token may hold only part of a character. This is the one that completes it, or -1. */
const completing = (position) => viewer.trace.tokens.findIndex(({ text }, at) => at >= position && text);

function description({ description }) {
  if (!description) return [make("p", "aside", viewer.undescribed)];
  if (description.problem) return [make("p", "problem", `No description: ${description.problem}.`)];
  const control = description.swapped_cosine === null ? "no other position has a description to compare" : `with other positions’ descriptions, ${description.swapped_cosine.toFixed(3)}`;
  return [
    make("p", "description", ...description.pieces.map(([text, isMissing]) => (isMissing ? make("mark", "name", text) : text))),
    make("p", "aside score", `Cosine of the reconstruction: ${description.cosine.toFixed(3)}; ${control}.`),
  ];
}

function words({ words }) {
  const cell = ([word, share]) => {
    const next = viewer.trace.tokens[completing(viewer.chosen + 1)]?.text ?? "a character";
    const label = word.trim() ? make("button", "", visible(word)) : make("code", "", visible(word) || `start of ${next}`);
    if (word.trim()) label.addEventListener("click", () => pin(word));
    return make("td", "", label, " ", make("small", "", percent(share)));
  };
  const row = (block, at) => {
    const cells = words[at]?.length ? words[at].map(cell) : [make("td", "aside", "parts of characters")];
    return make("tr", block === viewer.trace.block ? "passes" : "", make("th", "", `Block ${block}`), ...cells);
  };
  return make("table", "", ...viewer.trace.sources.lens_blocks.map(row));
}

/** Where a feature is strongest in this trace itself, for one that has no lines from another text. */
function ownLines(feature) {
  const { tokens } = viewer.trace;
  const text = (from, to) => tokens.slice(Math.max(from, 0), to).map(({ text }) => text).join("");
  const values = tokens.map(({ features }, at) => [features.find(([own]) => own === feature)?.[1] ?? 0, at]);
  const strongest = values.filter(([value]) => value).sort(([a], [b]) => b - a).slice(0, 3);
  return strongest.map(([, at]) => [text(at - 10, at), text(at, completing(at) + 1), text(Math.max(at, completing(at)) + 1, at + 4)]);
}

function features({ features }) {
  const line = ([before, own, after]) => make("p", "line", before, make("mark", "", own), after);
  const entry = ([feature, value]) => {
    const { name, lines } = viewer.trace.features[feature] ?? {};
    const shown = lines?.length ? lines : ownLines(feature);
    const gist = name ? `${name[0]} (named by ${name[1]})` : [...new Set(shown.map(([, own]) => `“${visible(own)}”`))].join(" ");
    const summary = make("summary", "", make("code", "", `#${feature} ${value.toPrecision(3)}`), gist);
    return make("details", "", summary, make("p", "aside", lines?.length ? "Its top lines in the text that was given" : "Its top lines in this trace alone"), ...shown.map(line));
  };
  return features.length ? features.map(entry) : [make("p", "aside", "None is active.")];
}

function show() {
  const { trace, chosen } = viewer;
  const token = trace.tokens[chosen];
  if (!token) return;
  const whole = visible(trace.tokens[completing(chosen)]?.text ?? "a character");
  $("#place").replaceChildren(`The output of block ${trace.block} at position ${chosen}, after consuming ${token.text ? "" : "part of "}`, make("code", "", whole), `. Its length is ${token.norm.toPrecision(3)}.`);
  $("#so-far").textContent = trace.tokens.slice(0, chosen + 1).map(({ text }) => text).join("");
  $("#so-far").scrollTop = $("#so-far").scrollHeight;
  $("#verbalizer .found").replaceChildren(...description(token));
  $("#lens .found").replaceChildren(words(token));
  $("#features .found").replaceChildren(...features(token));
  markStrip();
}

function choose(position) {
  if (!viewer.trace?.tokens[position]) return;
  viewer.chosen = position;
  const box = $("#transcript");
  const node = box.children[Math.max(position, completing(position))];
  $(".chosen")?.classList.remove("chosen");
  node.classList.add("chosen");
  // The transcript alone scrolls, so that the page stays where the reader has it.
  if (node.offsetTop < box.scrollTop || node.offsetTop + node.offsetHeight > box.scrollTop + box.clientHeight) box.scrollTop = node.offsetTop - box.clientHeight / 2;
  viewer.onChoose(position);
  viewer.onMove();
  show();
}

$("#transcript").addEventListener("click", ({ target }) => choose([...$("#transcript").children].indexOf(target)));
document.addEventListener("keydown", (event) => {
  if (!viewer.trace || event.target.matches?.("textarea, input") || event.altKey || event.ctrlKey || event.metaKey) return;
  const { tokens } = viewer.trace;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  let position = { Home: 0, End: tokens.length - 1 }[event.key] ?? (viewer.chosen ?? 0) + step;
  while (step && event.shiftKey && tokens[position] && !tokens[position].description) position += step;
  if (Number.isNaN(position)) return;
  event.preventDefault();
  choose(position);
});
