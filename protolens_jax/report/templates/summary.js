// The texts behind the summary's numbers. Each is listed once, by the clause that the filters ask for.
const summary = JSON.parse(document.getElementById("texts").textContent);
const AROUND_A_HIT = 70;
const fits = (state, name, value) => !state.has(name) || state.get(name) === String(value);
const asksForATheme = (state) => state.has("subject") || state.has("label");

/** Give a clause's start and end in JavaScript's units. The summary counts code points, as Python does. */
function spanOf(text, [, , start, end]) {
  const letters = Array.from(text);
  return [start, end].map((offset) => letters.slice(0, offset).join("").length);
}

/** Give the span of the words around the first thing that a search finds. */
function spanOfHit(text, word) {
  const { index } = word.exec(text);
  const start = index > AROUND_A_HIT ? text.lastIndexOf(" ", index - AROUND_A_HIT) + 1 : 0;
  const end = text.indexOf(" ", index + AROUND_A_HIT);
  return [start, end < 0 ? text.length : end];
}

items.texts = summary.texts.map(([row, group, rating, text, points, themes]) => {
  const pointsFor = (state) => points.filter(([point]) => fits(state, "point", point));
  const themesFor = (state) => themes.filter(([subject, label]) => fits(state, "subject", subject) && fits(state, "label", label));

  function spanFor(state) {
    const [word] = patterns(state.get("q") ?? "");
    const clauses = state.has("point") ? pointsFor(state) : asksForATheme(state) ? themesFor(state) : [...points, ...themes];
    const spans = clauses.map((clause) => spanOf(text, clause));
    if (!word) return spans[0] ?? spanOfHit(text, /^/);
    const isFiltered = state.has("point") || asksForATheme(state);
    return spans.find((span) => word.test(text.slice(...span))) ?? (isFiltered ? spans[0] : spanOfHit(text, word));
  }

  return {
    text,
    keys: { group: [String(group)] },
    skipped: (state) => (state.has("point") && !pointsFor(state).length) || (asksForATheme(state) && !themesFor(state).length),
    make(state) {
      const [start, end] = spanFor(state);
      const line = document.getElementById("clause").content.cloneNode(true);
      const marked = Object.assign(document.createElement("strong"), { textContent: text.slice(start, end) });
      const where = [`Row ${row}`, summary.groups[group], rating && `rated ${rating}`];
      line.querySelector("details").id = `text-${row}`;
      line.querySelector(".phrase").textContent = text.slice(start, end);
      line.querySelector(".note").textContent = where.filter(Boolean).join(" \u00b7 ");
      line.querySelector(".whole").append(text.slice(0, start), marked, text.slice(end));
      return line;
    },
  };
});

totals.texts = (state) => {
  const sum = (cells, ...names) =>
    cells.filter((cell) => names.every((name, at) => fits(state, name, cell[at]))).reduce((total, cell) => total + cell.at(-1), 0);
  if (state.has("point")) return asksForATheme(state) ? undefined : sum(summary.pointCounts, "point", "group");
  if (state.has("label")) return state.has("subject") ? sum(summary.themeCounts, "subject", "label", "group") : undefined;
  if (state.has("subject")) return sum(summary.subjectCounts, "subject", "group");
  return sum(Array.from(summary.sizes.entries()), "group");
};

document.querySelector("[data-list=texts]").addEventListener("shown", ({ detail: state }) => {
  const chosen = ["point", "subject", "label", "group"].map((name) => summary[`${name}s`][state.get(name)]);
  document.getElementById("chosen").textContent = chosen.filter(Boolean).join(" \u00b7 ") || "Texts";
});
