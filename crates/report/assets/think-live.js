// The live page. Its address names the run, the chosen token and the pinned word, and the server keeps the runs.
const live = { run: null, shown: null, isBusy: false, watching: null, describing: null, timer: null, noting: null };
const address = () => new URLSearchParams(location.hash.slice(1));
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function ask(path, body, signal) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, { ...sent, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("the server cannot be reached, though what is on the screen can still be saved");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function listRuns() {
  const runs = await ask("runs");
  const link = ({ run, prompt }) => Object.assign(make("a", "", prompt), { href: `#run=${run}` });
  $("#runs ol").replaceChildren(...runs.map((run) => make("li", "", make("span", "aside", new Date(run.run).toLocaleString()), " ", link(run))));
  $("#runs").hidden = !runs.length;
}

const isFollowing = () => viewer.chosen === viewer.trace.tokens.length - 1;

/** Browsers refuse an address that changes many times a second. */
function noteAddress() {
  clearTimeout(live.noting);
  live.noting = setTimeout(() => {
    if (live.shown === null || live.shown !== address().get("run")) return;
    const parts = { run: live.shown, token: isFollowing() ? null : viewer.chosen, pin: viewer.pinned };
    history.replaceState(null, "", `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value !== null))}`);
  }, 100);
}

function take({ trace, tokens, features, rest }) {
  const isNew = live.shown !== live.run;
  const chosen = isNew ? address().get("token") : isFollowing() ? null : viewer.chosen;
  if (trace) {
    const word = isNew ? address().get("pin") : viewer.pinned;
    live.shown = live.run;
    begin(trace);
    if (word || isNew) pin(word);
    if (isNew && !$("#prompt").value) $("#prompt").value = trace.prompt;
  } else {
    Object.assign(Object.assign(viewer.trace, rest).features, features);
    tokens.forEach((token) => draw(token, viewer.trace.tokens.push(token) - 1));
    if (tokens.length) drawStrip();
  }
  const position = Math.min(Number(chosen ?? Infinity) || 0, viewer.trace.tokens.length - 1);
  if (position !== viewer.chosen) choose(position);
}

/** Shows the run that the address names, until it is whole. The last one stays on the screen until that has begun. */
async function watch() {
  live.watching?.abort();
  const { signal } = (live.watching = new AbortController());
  Object.assign(live, { run: address().get("run"), shown: null, isBusy: false });
  try {
    if (live.run === null) {
      $("#views").hidden = $("#save").hidden = true;
      say("");
    }
    await listRuns();
    while (live.run !== null && !signal.aborted) {
      const news = await ask(`runs/${encodeURIComponent(live.run)}/from/${live.shown ? viewer.trace.tokens.length : 0}`, null, signal);
      live.isBusy = news.busy;
      if (news.trace || news.tokens) take(news);
      const end = live.shown && viewer.trace.end;
      say(!live.shown ? "Waiting for the model…" : !end ? "Generating…" : ENDINGS[end] + (news.busy ? " Its words are being read…" : ""));
      $("#stop").disabled = !($("#run").disabled = news.busy && !end);
      if (!news.busy) break;
      await pause(150);
    }
  } catch (error) {
    if (!signal.aborted) say(`It failed: ${error.message}.`);
  }
  if (!signal.aborted) [$("#run").disabled, $("#stop").disabled] = [false, true];
}

$("#ask").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const run = await ask("runs", { prompt: $("#prompt").value });
    location.hash = new URLSearchParams({ run, ...(viewer.pinned && { pin: viewer.pinned }) });
  } catch (error) {
    say(`It was not run: ${error.message}.`);
  }
});
$("#stop").addEventListener("click", () => ask(`runs/${live.run}/stop`, {}).catch((error) => say(`It failed: ${error.message}.`)));

viewer.onMove = noteAddress;

// A run that is still busy is pinned again when it comes whole.
viewer.readWord = async (word) => {
  const { trace } = viewer;
  if (!live.isBusy) trace.words = await ask(`runs/${live.shown}`, { pin: word });
};

viewer.onChoose = (position) => {
  clearTimeout(live.timer);
  live.describing?.abort();
  const { trace } = viewer;
  viewer.undescribed = live.isBusy ? "A token can be described when the reply has ended." : "Describing…";
  if (live.isBusy || !trace.sources.pair || trace.tokens[position].description) return;
  const { signal } = (live.describing = new AbortController());
  const describe = async () => {
    try {
      const descriptions = await ask(`runs/${live.shown}`, { describe: position }, signal);
      descriptions.forEach((description, at) => draw(Object.assign(trace.tokens[at], { description }), at));
    } catch (error) {
      if (!signal.aborted) viewer.undescribed = `It failed: ${error.message}.`;
    }
    show();
  };
  // Not for every token that is walked past.
  live.timer = setTimeout(describe, 250);
};

addEventListener("hashchange", watch);
watch();
