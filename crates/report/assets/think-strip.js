// The strip: a pinned word's strength at each block, and the reply's stance, with a column for each token.
/** In tenths of a deviation: where colour begins, where a word is said to stand out, and where colour is full. */
const [FAINTEST, STANDS_OUT, FULL] = [20, 40, 60];
/** A word that is written within so many tokens was merely on its way. */
const SOON = 3;
const pinnedWord = () => viewer.trace.words.find(({ word }) => word === viewer.pinned);

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children);
  return node;
}

/** A label, a band one unit high, and a place for its value at the chosen token. */
function band(label, className, shapes, valueAt = () => "") {
  const picture = shape("svg", { viewBox: `0 0 ${viewer.trace.tokens.length} 1`, preserveAspectRatio: "none", "aria-hidden": true }, ...shapes, shape("line", { class: "cursor", y2: 1 }));
  picture.addEventListener("click", ({ offsetX }) => choose(Math.floor((offsetX / picture.clientWidth) * viewer.trace.tokens.length)));
  return Object.assign(make("div", `band ${className}`, make("span", "", label), picture, make("output", "")), { valueAt });
}

const column = (x, attributes = {}) => shape("rect", { x, width: 1, height: 1, ...attributes });

function partsBand({ tokens }) {
  const starts = [...tokens.keys()].filter((at) => tokens[at].part !== tokens[at - 1]?.part);
  const runs = starts.map((x, run) => column(x, { width: (starts[run + 1] ?? tokens.length) - x, class: tokens[x].part }));
  return band("Part", "parts", runs, (at) => tokens[at].part);
}

function wordBands({ tokens, sources }, { ids, strengths }) {
  const ofBlock = (row, at) => {
    const cells = [...row.keys()].filter((x) => row[x] > FAINTEST).map((x) => column(x, { opacity: Math.min(1, (row[x] - FAINTEST) / (FULL - FAINTEST)) }));
    return band(`Block ${sources.strip_blocks[at]}`, "strength", cells, (x) => (row[x] ? (row[x] / 10).toFixed(1) : ""));
  };
  const written = [...tokens.keys()].filter((at) => ids.includes(tokens[at].id));
  return [band("Written", "written", written.map((x) => column(x))), ...strengths.map(ofBlock).reverse()];
}

/** Each bar spans the tokens since the last, and stands up from zero or hangs from it. */
function stanceBand({ tokens }) {
  const placed = [...tokens.keys()].filter((at) => tokens[at].stance != null);
  const reach = 2 * Math.max(2, ...placed.map((at) => Math.abs(tokens[at].stance)));
  const bar = (end, index) => {
    const { stance, part } = tokens[end];
    const x = 1 + Math.max(placed[index - 1] ?? 0, tokens.findLastIndex((token, at) => at < end && token.part !== part));
    return column(x, { width: end + 1 - x, y: 0.5 - Math.max(stance, 0) / reach, height: Math.abs(stance) / reach, class: stance > 0 ? "yes" : "no" });
  };
  const valueAt = (at) => {
    const token = tokens[placed.find((end) => end >= at)];
    return token?.part === tokens[at].part ? token.stance.toFixed(2) : "";
  };
  return band("Stance", "stance", [shape("line", { class: "zero", x2: tokens.length, y1: 0.5, y2: 0.5 }), ...placed.map(bar)], valueAt);
}

function finding({ tokens, sources }, { word, ids, strengths }) {
  const reply = [...tokens.keys()].filter((at) => tokens[at + 1]?.part !== "prompt");
  // Early blocks only echo the token that was just read.
  const firstBlock = (at) => strengths.findIndex((row, index) => 2 * index + 1 >= strengths.length && row[at] >= STANDS_OUT);
  const strong = reply.filter((at) => firstBlock(at) >= 0);
  const unsaid = strong.filter((at) => !tokens.slice(at, at + 1 + SOON).some(({ id }) => ids.includes(id)));
  const written = (part) => reply.find((at) => tokens[at].part === part && ids.includes(tokens[at].id));
  const places = ["thinking", "answer"].filter((part) => written(part) !== undefined).map((part) => `in the ${part} at position ${written(part)}`);
  const where = strong.length ? `at ${strong.length} of its tokens, first at position ${strong[0]} from block ${sources.strip_blocks[firstBlock(strong[0])]}. At ${unsaid.length} of those it is not written within ${SOON} tokens` : "nowhere";
  return `In the reply’s later blocks, “${word}” stands out ${where}. It is ${places.length ? `first written ${places.join(", and ")}` : "never written"}.`;
}

function axisNote({ sources: { axis }, stance_centre }) {
  const zero = stance_centre === "study" ? "Zero is the mean of the study’s passages on this question." : "The study did not have this question, so zero is rough: read the changes, and not the level.";
  const doubt = axis.verdict === "passed" ? "" : ` That axis ended as “${axis.verdict}”, so these positions are no findings.`;
  return `After each sentence, the latest of the reply is placed on a study’s axis (the ${axis.reading} reading at block ${axis.block}), with ${axis.question ? `“${axis.question}”` : "the prompt"} as its question. Up is toward “${axis.toward}”, in the study’s standard deviations. ${zero}${doubt}`;
}

function drawStrip() {
  const { trace } = viewer;
  const word = pinnedWord();
  $("#strip").replaceChildren(partsBand(trace), ...(word ? wordBands(trace, word) : []), ...(trace.sources.axis ? [stanceBand(trace)] : []));
  $("#known-words").replaceChildren(...trace.words.map(({ word }) => new Option("", word)));
  $("#axis").textContent = trace.sources.axis ? axisNote(trace) : "";
  $("#scale").hidden = !word;
  if (word || !viewer.pinned) $("#finding").textContent = word ? finding(trace, word) : "";
  markStrip();
}

function markStrip() {
  const at = viewer.chosen ?? 0;
  for (const band of $("#strip").children) {
    ["x1", "x2"].forEach((end) => band.querySelector(".cursor").setAttribute(end, at + 0.5));
    band.querySelector("output").textContent = viewer.trace.tokens[at] ? band.valueAt(at) : "";
  }
}

async function pin(typed) {
  const word = (viewer.pinned = typed?.trim().toLowerCase() || null);
  $("#word").value = word ?? "";
  viewer.onMove();
  drawStrip();
  if (!word || pinnedWord()) return;
  $("#finding").textContent = `“${word}” will be shown when it has been read along the whole reply…`;
  try {
    await viewer.readWord(typed.trim());
    drawStrip();
  } catch (error) {
    if (viewer.pinned === word) $("#finding").textContent = `It cannot be pinned: ${error.message}.`;
  }
}

$("#pin").addEventListener("submit", (event) => {
  event.preventDefault();
  pin($("#word").value);
});
