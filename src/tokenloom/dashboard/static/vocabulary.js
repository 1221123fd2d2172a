"use strict";

(async () => {
  const SHOWN = 300;
  const list = document.getElementById("vocabulary");
  const search = document.getElementById("search");
  const embedded = document.getElementById("tokens");
  const tokens = embedded ? JSON.parse(embedded.textContent) : await (await fetch(list.dataset.source)).json();
  const folded = tokens.map((token) => token.toLowerCase());

  function chip(id) {
    const element = document.createElement("bdi");
    const number = document.createElement("small");
    element.className = "token";
    number.textContent = id;
    element.append(tokens[id].replaceAll(" ", "␣").replace(/[\0-\x1f]/g, (it) => JSON.stringify(it).slice(1, -1)), number);
    return element;
  }

  function show() {
    const wanted = search.value.toLowerCase();
    const found = [...folded.keys()].filter((id) => folded[id].includes(wanted) || String(id) === wanted);
    // With no search, a spread across the ids says more than the alphabet at their start.
    const step = wanted ? 1 : Math.ceil(found.length / SHOWN);
    list.replaceChildren(...found.filter((_, at) => at % step === 0).slice(0, SHOWN).map(chip));
    const total = found.length.toLocaleString("en");
    document.getElementById("found").textContent =
      found.length > SHOWN ? `${list.children.length} of ${total} shown` : `${total} found`;
  }

  search.addEventListener("input", show);
  show();
})();
