// The live page: it asks the server for a trace, and for a description when a token is chosen.
const live = { run: null, thinking: null, describing: null, timer: null };
const say = (text) => ($("#status").textContent = text);

/** Calls `take` with each line of the reply. Aborting closes the connection, which stops the server's work. */
async function ask(path, body, { signal }, take) {
  const response = await fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body), signal });
  if (!response.ok) throw new Error(await response.text());
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.error) throw new Error(message.error);
      take(message);
    }
  }
}

function take({ begun, token, ended, run }) {
  if (begun) {
    begin(begun);
    say("Generating…");
    choose(begun.tokens.length - 1);
  } else if (token) {
    const isFollowing = viewer.chosen === viewer.trace.tokens.length - 1;
    draw(token, viewer.trace.tokens.push(token) - 1);
    if (isFollowing) choose(viewer.chosen + 1);
  } else {
    [viewer.trace, live.run] = [ended, run];
    ended.tokens.forEach(draw);
    Object.assign($("#save"), { href: `/runs/${run}`, hidden: false });
    say(ended.end === "length" ? "The reply was cut off at its limit of tokens." : "The reply has ended.");
    choose(viewer.chosen);
    $("#transcript").focus({ preventScroll: true });
  }
}

$("#ask").addEventListener("submit", async (event) => {
  event.preventDefault();
  clearTimeout(live.timer);
  live.describing?.abort();
  Object.assign(live, { run: null, thinking: new AbortController() });
  [$("#run").disabled, $("#stop").disabled, $("#save").hidden] = [true, false, true];
  say("Waiting for the model…");
  try {
    await ask("/think", { prompt: $("#prompt").value }, live.thinking, take);
  } catch (error) {
    say(error.name === "AbortError" ? "Stopped." : `It failed: ${error.message}`);
  }
  [$("#run").disabled, $("#stop").disabled] = [false, true];
});
$("#stop").addEventListener("click", () => live.thinking.abort());

viewer.onChoose = (position) => {
  clearTimeout(live.timer);
  live.describing?.abort();
  const { tokens, sources } = viewer.trace;
  viewer.undescribed = live.run === null ? "A token can be described when the reply has ended." : "Describing…";
  if (live.run === null || !sources.pair || tokens[position].description) return;
  const describe = async () => {
    try {
      await ask("/describe", { run: live.run, position }, (live.describing = new AbortController()), ({ descriptions }) => {
        descriptions.forEach((description, at) => draw(Object.assign(tokens[at], { description }), at));
      });
    } catch (error) {
      if (error.name !== "AbortError") viewer.undescribed = `It failed: ${error.message}`;
    }
    show();
  };
  // Not for every token that is walked past.
  live.timer = setTimeout(describe, 250);
};
