// The clauses behind the summary's numbers. Offsets count code points, as Python's do.
const summary = JSON.parse(document.getElementById("clauses").textContent);
const letters = summary.texts.map(([, , text]) => (/[\u{10000}-\u{10ffff}]/u.test(text) ? Array.from(text) : text));
const part = (place, start, end) => [letters[place].slice(start, end)].flat().join("");
const met = new Set();

items.clauses = summary.clauses.map(([place, subject, label, start, end]) => {
  const [[row, group], text, isClearest] = [summary.texts[place], part(place, start, end), !met.has(`${place} ${subject}`)];
  met.add(`${place} ${subject}`);
  return {
    text,
    keys: { subject: [String(subject)], label: [String(label)], group: [String(group)] },
    // A subject's own count has each text once, whatever labels its clauses have.
    skipped: (state) => !isClearest && !state.has("label") && !state.has("q"),
    make() {
      const line = document.getElementById("clause").content.cloneNode(true);
      const where = [`Row ${row}`, summary.groups[group], summary.subjects[subject], summary.labels[label]];
      const marked = Object.assign(document.createElement("strong"), { textContent: text });
      line.querySelector(".phrase").textContent = text;
      line.querySelector(".note").textContent = where.filter(Boolean).join(" \u00b7 ");
      line.querySelector(".whole").append(part(place, 0, start), marked, part(place, end));
      return line;
    },
  };
});

totals.clauses = (state) => {
  const fits = (name, value) => !state.has(name) || state.get(name) === String(value);
  const cells = state.has("label")
    ? summary.counts
    : summary.subjectCounts.flatMap((counts, subject) => counts.map((count, group) => [subject, null, group, count]));
  const wanted = cells.filter(([subject, label, group]) => fits("subject", subject) && fits("label", label) && fits("group", group));
  return wanted.reduce((total, cell) => total + cell[3], 0);
};
