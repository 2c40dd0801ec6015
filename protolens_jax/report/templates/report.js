// A report explains a sample of the texts that it scores, and says how many there are in all where it knows.
const counted = JSON.parse(document.getElementById("totals")?.textContent ?? "[]");
const FILTERS = ["row", "predicted", "truth", "prototype", "mistake"];

totals.texts = (state) => counted.find(([filters]) => FILTERS.every((name) => (filters[name] ?? null) === state.get(name)))?.[1];
