"use strict";

const HUES = [232, 32, 160, 320, 55, 195];
const input = document.getElementById("text");
let latest = 0;
let timer;

function element(span, index) {
  const node = document.createElement("span");
  node.textContent = span.text;
  if (span.ids.length) {
    node.className = `t${span.ids.length > 1 ? " split" : ""}${span.unknown ? " unknown" : ""}`;
    node.style.setProperty("--hue", HUES[index % HUES.length]);
    node.title = `${span.unknown ? "unknown, " : ""}id ${span.ids.join(", ")}`;
  }
  return node;
}

async function fill(side, request) {
  const body = JSON.stringify({ tokenizer: side.dataset.tokenizer, text: input.value });
  const response = await fetch("/playground", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  const result = await response.json();
  if (request !== latest) return; // a later answer is on its way
  side.querySelector(".count").textContent = response.ok ? `${result.count} token${result.count === 1 ? "" : "s"}` : "";
  side.querySelector(".tokens").replaceChildren(...(response.ok ? result.spans.map(element) : [result.error.message]));
}

function refresh() {
  latest += 1;
  document.querySelectorAll(".side").forEach((side) => fill(side, latest));
}

input.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, 120);
});
document.getElementById("choice").addEventListener("change", (event) => {
  sessionStorage.setItem("text", input.value);
  event.currentTarget.submit();
});
input.value = sessionStorage.getItem("text") ?? input.value;
refresh();
