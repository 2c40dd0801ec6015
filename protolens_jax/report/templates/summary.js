// The clauses behind the summary's numbers.
const summary = JSON.parse(document.getElementById("clauses").textContent);

items.clauses = summary.clauses.map(([row, theme, group, text]) => ({
  text,
  keys: { theme: [String(theme)], group: [String(group)] },
  make() {
    const line = document.getElementById("clause").content.cloneNode(true);
    line.querySelector(".phrase").textContent = text;
    const where = [`Row ${row}`, summary.groups[group], !address().has("theme") && summary.phrases[theme]];
    line.querySelector(".note").textContent = where.filter(Boolean).join(" \u00b7 ");
    return line;
  },
}));

totals.clauses = (state) => {
  const wanted = (name) => (_, at) => !state.has(name) || state.get(name) === String(at);
  return summary.counts.filter(wanted("theme")).flatMap((own) => own.filter(wanted("group"))).reduce((a, b) => a + b, 0);
};
