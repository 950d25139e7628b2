// Saving what is on the screen, with no server, and opening what was saved.
const blankPage = document.documentElement.cloneNode(true);

$("#save").addEventListener("click", () => {
  const { trace, chosen, pinned } = viewer;
  const page = blankPage.cloneNode(true);
  const policy = page.querySelector("meta[http-equiv]");
  policy.content = policy.content.replace(/; connect-\w+ 'self'/, "");
  page.querySelectorAll("[data-live]").forEach((node) => node.remove());
  const kept = { ...trace, end: trace.end ?? "stopped", chosen, pinned: pinnedWord() ? pinned : null };
  page.querySelector("#data").textContent = JSON.stringify(kept).replaceAll("<", "\\u003c");
  const file = new Blob(["<!doctype html>\n", page.outerHTML], { type: "text/html" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "trace.html" }).click();
});

const saved = JSON.parse($("#data").textContent);
if (saved) {
  begin(saved);
  say(ENDINGS[saved.end] ?? "");
  const described = saved.tokens.findLastIndex((token) => token.description);
  choose(saved.chosen ?? (described < 0 ? saved.tokens.length - 1 : described));
  pin(saved.pinned);
}
