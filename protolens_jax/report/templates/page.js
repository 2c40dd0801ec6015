// Views, filtered lists and their pages. All that they show follows from the address, so Back and a link both work.
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));
const address = () => new URLSearchParams(location.hash.slice(1));
const number = (value) => value.toLocaleString("en");
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;

function changed(values) {
  const state = address();
  for (const [name, value] of Object.entries(values)) value ? state.set(name, value) : state.delete(name);
  return `#${state}`;
}

let scrolling;
const remember = (values) => history.replaceState({ y: scrollY }, "", changed(values));

/** A pattern for each word of a search, or each run of words in quotation marks.
 * It matches whole words as they are typed, in any letter case. A space and a hyphen stand for each other. */
function patterns(query) {
  const plain = query.replace(/[\u201c\u201d\u201e]/g, '"').replace(/[\u2018\u2019]/g, "'");
  const typed = Array.from(plain.matchAll(/"([^"]*)"?|'(.+?)'(?![\p{L}\p{N}])|[^\s"]+/gu), (found) => found[1] ?? found[2] ?? found[0]);
  const terms = typed.map((term) => term.trim().replace(/^'|(?<=[\p{L}\p{N}])[.,;:!?]+$/gu, ""));
  return terms.filter(Boolean).map((term) => {
    const literal = (word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/'/g, "['\u2019]");
    const words = term.split(/\s+|(?<=[\p{L}\p{N}])\p{Pd}(?=[\p{L}\p{N}])/u);
    const forms = words.map((word) => `(?:${literal(word.normalize("NFC"))}|${literal(word.normalize("NFD"))})`);
    const edge = (side, end) => (end.test(term) && !UNSPACED.test(term) ? `(?${side}![\\p{L}\\p{N}\\p{M}])` : "");
    return new RegExp(edge("<", /^[\p{L}\p{N}]/u) + forms.join("[\\s\\p{Pd}]+") + edge("", /[\p{L}\p{N}]\p{M}*$/u), "iu");
  });
}

function markHits(within, words) {
  const pattern = new RegExp(`(${words.map((word) => word.source).join("|")})`, "iu");
  for (const element of all(".pl-text, .phrase", within)) {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    const nodes = [];
    while (walker.nextNode()) if (!walker.currentNode.parentNode.matches(".pl-mark")) nodes.push(walker.currentNode);
    for (const node of nodes) {
      const hit = (part) => Object.assign(document.createElement("mark"), { className: "pl-hit", textContent: part });
      node.replaceWith(...node.data.split(pattern).map((part, at) => (at % 2 ? hit(part) : part)));
    }
  }
}

/** Each item has its `text` to search, the `keys` that filters read, and a `make` that gives its elements. */
const items = {};
for (const script of all("script[data-of]")) {
  const make = () => document.createRange().createContextualFragment(script.textContent); // Every text in it is escaped.
  (items[script.dataset.of] ??= []).push({ text: script.dataset.text, keys: JSON.parse(script.dataset.keys), make });
}
/** For a list that holds only some of its items: how many there really are under these filters. */
const totals = {};
const isSample = (name) => totals[name]?.(new URLSearchParams()) > items[name].length;

function showList(list, state) {
  const [name, size, form] = [list.dataset.list, Number(list.dataset.size), list.querySelector("form")];
  for (const field of form.elements) {
    if (field.type === "checkbox") field.checked = state.has(field.name);
    else if (field.value !== (state.get(field.name) ?? "")) field.value = state.get(field.name) ?? "";
  }
  const words = patterns(state.get("q") ?? "");
  const filters = Array.from(state);
  const found = (items[name] ?? []).filter(
    ({ text, keys, skipped }) =>
      !skipped?.(state) && filters.every(([key, value]) => keys[key]?.includes(value) ?? true) && words.every((word) => word.test(text)),
  );
  const last = Math.max(Math.ceil(found.length / size), 1);
  const page = Math.min(Math.max(parseInt(state.get("page")) || 1, 1), last);
  const [first, box] = [(page - 1) * size, list.querySelector(".items")];
  box.replaceChildren(...found.slice(first, first + size).map((item) => item.make(state)));
  if (words.length) markHits(box, words);
  for (const reason of all("[data-prototype]", box)) reason.classList.toggle("pl-fired", reason.dataset.prototype === state.get("prototype"));
  const total = words.length ? undefined : totals[name]?.(state);
  const shown = `${number(first + 1)} to ${number(first + box.children.length)}`;
  list.querySelector(".count").textContent = !found.length
    ? `No ${name} on this page match.${total ? ` There are ${number(total)} in all. ${list.dataset.rest}` : ""}`
    : total > found.length
      ? `${shown} of ${number(total)} ${name}. This page holds ${number(found.length)} of them. ${list.dataset.rest}`
      : `${shown} of ${number(found.length)} ${name}${total === undefined && isSample(name) ? " on this page" : ""}.`;
  for (const [rel, to] of [["prev", page - 1], ["next", page + 1]]) {
    const hidden = to < 1 || to > last;
    Object.assign(list.querySelector(`[rel=${rel}]`), { hidden, href: changed({ page: to, at: "", open: "" }) });
  }
  list.dispatchEvent(new CustomEvent("shown", { detail: state }));
}

function show({ moved = false } = {}) {
  const [state, views] = [address(), all("[data-view]")];
  const current = views.find((view) => view.dataset.view === state.get("view")) ?? views[0];
  for (const view of views) view.hidden = view !== current;
  for (const link of all(".top nav a")) link.ariaCurrent = link.hash === `#view=${current?.dataset.view}` ? "page" : null;
  if (!current) return;
  for (const list of all("[data-list]", current)) showList(list, state);
  const open = state.get("open")?.split(",") ?? [];
  for (const details of all("details[id]", current)) {
    details.open = open.includes(details.id) || state.has("row") || Boolean(details.querySelector(".pl-fired"));
  }
  if (!moved) return;
  const place = document.getElementById(state.get("at"));
  const focus = place ?? current;
  focus.tabIndex = -1;
  focus.focus({ preventScroll: true });
  if (history.state) scrollTo(0, history.state.y);
  else if (place) place.scrollIntoView();
  else scrollTo(0, 0);
}

for (const form of all(".filters")) {
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    const value = target.type === "checkbox" ? (target.checked ? "yes" : "") : target.value;
    remember({ [target.name]: value, page: "", row: "", id: "", at: "", open: "" });
    show();
  });
}
document.addEventListener("toggle", () => {
  if (!address().has("row")) remember({ open: all("[data-view]:not([hidden]) details[id][open]").map((one) => one.id).join(",") });
}, true);
document.addEventListener("click", ({ target }) => {
  const card = target.closest("article[id], .panel[id]");
  if (target.closest("a")) remember({ at: card?.id });
  if (!target.closest(".pl-print")) return;
  card.classList.add("printing");
  print();
});
addEventListener("beforeprint", () => all("details:not([open])").forEach((one) => one.classList.add("unfolded")));
addEventListener("afterprint", () => all(".printing, .unfolded").forEach((one) => one.classList.remove("printing", "unfolded")));
// A browser ignores a change to its history while it leaves a page, so the position is kept as it changes.
addEventListener("scroll", () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(() => history.replaceState({ y: scrollY }, ""), 100);
});
addEventListener("popstate", () => {
  clearTimeout(scrolling);
  show({ moved: true });
});
addEventListener("DOMContentLoaded", () => show({ moved: Boolean(location.hash || history.state) }));
history.scrollRestoration = "manual";
