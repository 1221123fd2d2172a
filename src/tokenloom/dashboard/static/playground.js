"use strict";

const HUES = [232, 32, 160, 320, 55, 195];
const PATIENCE = 8000; // milliseconds
const input = document.getElementById("text");
let latest = 0;
let timer;

function element(span, index) {
  const node = document.createElement("span");
  node.textContent = span.text;
  if (span.ids.length) node.dataset.ids = span.ids.join(" ");
  if (span.ids.length) {
    node.className = `t${span.ids.length > 1 ? " split" : ""}${span.unknown ? " unknown" : ""}`;
    node.style.setProperty("--hue", HUES[index % HUES.length]);
    node.title = `${span.unknown ? "unknown, " : ""}id ${span.ids.join(", ")}`;
  }
  return node;
}

async function fill(side, request) {
  const body = JSON.stringify({ tokenizer: side.dataset.tokenizer, text: input.value });
  let [isFine, result] = [false, { error: { message: "The server gave no answer. Type again to retry." } }];
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch("/playground", { method: "POST", headers, body, signal: AbortSignal.timeout(PATIENCE) });
    [isFine, result] = [response.ok, await response.json()];
  } catch {} // the message above stands
  if (request !== latest) return; // a later answer is on its way
  side.classList.remove("stale");
  side.querySelector(".count").textContent = isFine ? `${result.count} token${result.count === 1 ? "" : "s"}` : "";
  side.querySelector(".tokens").replaceChildren(...(isFine ? result.spans.map(element) : [result.error.message]));
}

// The text stands after the #, which a browser does not send, so that no server's log has it.
const fragment = () => `#${new URLSearchParams({ text: input.value })}`;

function refresh() {
  latest += 1;
  const [length, limit] = [[...input.value].length, Number(input.dataset.limit)];
  document.getElementById("too-long").textContent =
    length > limit ? `The text is too long: it has ${length.toLocaleString("en")} characters, and the limit is ${limit.toLocaleString("en")}.` : "";
  for (const side of document.querySelectorAll(".side")) {
    side.classList.toggle("stale", length <= limit);
    if (length <= limit) fill(side, latest);
    else side.querySelectorAll(".count, .tokens").forEach((part) => part.replaceChildren());
  }
}

function restore() {
  input.value = new URLSearchParams(location.hash.slice(1)).get("text") ?? input.value;
  refresh();
}

const form = document.getElementById("choice");
const pair = () => new URLSearchParams(new FormData(form));
const address = () => `/compare?${pair()}${fragment()}`;

input.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(() => {
    history.replaceState(null, "", address());
    refresh();
  }, 120);
});
form.addEventListener("change", (event) => {
  clearTimeout(timer);
  // This page stays until the next one arrives, and must not pass for the new pair meanwhile.
  for (const side of document.querySelectorAll(".side")) side.classList.add("stale");
  timer = setTimeout(() => (document.getElementById("too-long").textContent = "The server has not answered yet."), PATIENCE);
  sessionStorage.setItem("focus", event.target.name); // so that the arrow keys go on where they were
  location.assign(address());
});
form.elements[sessionStorage.getItem("focus")]?.focus();
sessionStorage.removeItem("focus");
addEventListener("hashchange", restore);
// After Back, a browser shows the picker as it was left, and so names another pair than this page counts.
addEventListener("pageshow", (event) => {
  form.reset();
  clearTimeout(timer);
  if (event.persisted) refresh();
});
restore();
// The address names the versions from the start, so that a shared link keeps its pair when an alias moves.
history.replaceState(null, "", `/compare?${pair()}${location.hash || (location.search.includes("text=") ? fragment() : "")}`);
