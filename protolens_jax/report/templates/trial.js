const [text, note, result, find] = ["text", "status", "result", "find"].map((id) => document.getElementById(id));
const hint = note.textContent;
const words = (value) => value.toLowerCase().split(/\s+/).filter(Boolean);
let shown = null; // The text that is explained now.
let before = null; // What it was when the present edit began.
let lastKey = 0;
let timer;
let asking;

function alike(one, other) {
  const [first, second] = [words(one), new Set(words(other))];
  return first.filter((word) => second.has(word)).length >= Math.max(first.length, second.size) / 2;
}

async function explain() {
  asking?.abort();
  asking = new AbortController();
  const value = text.value;
  if (!value.trim()) {
    shown = before = null;
    result.replaceChildren();
    return;
  }
  const body = JSON.stringify({ text: value, before: before && before !== value && alike(before, value) ? before : null });
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch("view", { method: "POST", headers, body, signal: asking.signal });
    if (!response.ok) throw new Error((await response.json()).detail);
    result.innerHTML = await response.text(); // The server has escaped every text in it.
    [shown, note.textContent] = [value, hint];
  } catch (error) {
    if (error.name === "AbortError") return;
    result.replaceChildren();
    note.textContent = error.name === "TypeError" ? "The server does not answer." : error.message;
  }
}

function search() {
  const wanted = words(find.value);
  for (const card of document.querySelectorAll(".gallery section")) {
    card.hidden = !wanted.every((word) => card.textContent.toLowerCase().includes(word));
  }
  for (const group of document.querySelectorAll(".group")) group.hidden = !group.querySelector("section:not([hidden])");
  for (const figure of document.querySelectorAll(".drivers")) figure.hidden = wanted.length > 0;
}

text.addEventListener("input", () => {
  if (!before || Date.now() - lastKey > 2000) before = shown;
  lastKey = Date.now();
  clearTimeout(timer);
  timer = setTimeout(explain, 350);
});
find.addEventListener("input", search);
result.addEventListener("click", (event) => {
  if (!event.target.closest("a")) return;
  find.value = "";
  search();
});
explain();
