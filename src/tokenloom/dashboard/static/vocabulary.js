"use strict";

(async () => {
  const PAGE = 300;
  const EXAMPLES = 12;
  const [list, search, filter, more, audit, state] = ["vocabulary", "search", "filter", "more", "audit", "audit-state"].map(
    (id) => document.getElementById(id),
  );
  const embedded = JSON.parse(document.getElementById("embedded")?.textContent ?? "null");
  const fetched = (url) => fetch(url).then((answer) => answer.json()).catch(() => ({ error: { message: "The server gave no answer." } }));
  const load = (element) => embedded?.[element.id] ?? fetched(element.dataset.source);
  const auditing = load(audit);
  const { tokens, in_file: inFile, added, meaning, error: failure } = await load(list);
  if (failure) {
    state.textContent = list.textContent = failure.message;
    return;
  }
  const written = (token) => token.replaceAll(" ", "␣").replace(/[\0-\x1f]/g, (control) => JSON.stringify(control).slice(1, -1));
  // A token is found by its text or as this page writes it, in any normal form; and as tokenizer.json writes it.
  const fold = (text) => written(text).normalize("NFKD").toLowerCase();
  const folded = tokens.map(fold);
  const filters = { all: [...tokens.keys()], added };
  const number = (value) => value.toLocaleString("en");
  let limit = PAGE;

  function chip(id, note = id) {
    const element = document.createElement("bdi");
    const small = document.createElement("small");
    element.className = "token";
    small.textContent = note;
    element.append(written(tokens[id]), small);
    return element;
  }

  // The lower, the earlier in the list; -1 for no match.
  function rank(id, typed, wanted) {
    const isWholeWord = folded[id].replace(/^␣/, "") === wanted;
    const isExact = [tokens[id], written(tokens[id]), inFile[id], String(id)].includes(typed);
    return [isExact, isWholeWord, folded[id].includes(wanted) || inFile[id].startsWith(typed)].indexOf(true);
  }

  function show() {
    // After Back, the filter may still be waiting for the audit.
    const candidates = filters[filter.value] ?? [];
    const wanted = fold(search.value);
    const byRank = [[], [], []];
    if (wanted) for (const id of candidates) byRank[rank(id, search.value, wanted)]?.push(id);
    const found = wanted ? byRank.flat() : candidates;
    // At first, a spread across the ids says more than the alphabet at their start.
    const step = wanted || filter.value !== "all" ? 1 : Math.ceil(found.length / limit);
    list.replaceChildren(...found.filter((_, at) => at % step === 0).slice(0, limit).map((id) => chip(id)));
    more.hidden = found.length <= limit;
    document.getElementById("found").textContent = more.hidden
      ? `${number(found.length)} found`
      : `${number(list.children.length)} of ${number(found.length)} shown`;
  }

  function offer(name, ids, what) {
    filters[name] = ids;
    const option = filter.querySelector(`[value=${name}]`);
    option.textContent += `: ${number(ids.length)} ${what}`;
    option.disabled = false;
    if (filter.value === name) show();
  }

  // The page keeps its own choices for Back. A browser would bring them back late, and without an event.
  [search.value, filter.value] = [history.state?.search ?? "", history.state?.filter ?? "all"];
  for (const control of [search, filter]) {
    control.addEventListener("input", () => {
      history.replaceState({ search: search.value, filter: filter.value }, "");
      limit = PAGE;
      show();
    });
  }
  more.addEventListener("click", () => show((limit *= 4)));
  offer("added", added, meaning);
  show();

  const { kinds, missing, error } = await auditing;
  state.textContent = missing ?? error?.message ?? "";
  [state.hidden, audit.hidden] = [Boolean(kinds), !kinds];
  if (!kinds) {
    if (!filters[filter.value]) filter.value = "all";
    return show();
  }
  for (const cell of audit.querySelectorAll("dd")) {
    const rows = kinds[cell.dataset.kind];
    const examples = rows.slice(0, EXAMPLES).map(([id, count, documents]) => chip(id, count ? `${number(count)}× in ${number(documents)}` : ""));
    cell.append(rows.length ? `${number(rows.length)} ${cell.dataset.meaning}` : "None", document.createElement("br"), ...examples);
  }
  const ids = (...names) => [...new Set(names.flatMap((name) => kinds[name].map(([id]) => id)))];
  offer("unused", ids("unused"), "in training");
  offer("flagged", ids("sensitive", "few_documents"), "sensitive, or from few documents");
})();
