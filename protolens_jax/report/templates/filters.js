const form = document.getElementById("filters");
const field = (name) => document.getElementById(name);
const plain = (text) => text.normalize("NFKC").toLowerCase().replaceAll("\u2019", "'").replace(/\s+/g, " ").trim();
const cards = Array.from(document.querySelectorAll(".pl-case"), (element) => ({
  element,
  text: plain(Array.from(element.querySelectorAll(".pl-text > :not(.pl-mark)"), (part) => part.textContent).join("")),
  prototypes: element.dataset.prototypes.split(" "),
}));

function filter() {
  const words = plain(field("word").value).split(" ");
  const [predicted, truth, prototype] = ["predicted", "truth", "prototype"].map((name) => field(name)?.value);
  for (const card of cards) {
    const { dataset, classList } = card.element;
    card.element.hidden = !(
      words.every((word) => card.text.includes(word)) &&
      (!predicted || JSON.parse(dataset.predicted).includes(predicted)) &&
      (!truth || JSON.parse(dataset.truth).includes(truth)) &&
      (!prototype || card.prototypes.includes(prototype)) &&
      (!field("mistakes")?.checked || classList.contains("pl-mistake"))
    );
  }
  field("count").textContent = `${cards.filter((card) => !card.element.hidden).length} of ${cards.length} texts match.`;
}

function showOnly(values) {
  form.reset();
  for (const [name, value] of Object.entries(values)) field(name).value = value;
  filter();
}

form.hidden = false;
form.addEventListener("input", filter);
form.addEventListener("change", filter);
form.addEventListener("submit", (event) => event.preventDefault());
field("clear").addEventListener("click", () => showOnly({}));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link?.hash === "#texts") showOnly(link.dataset);
  else if (link?.hash.startsWith("#row-") && field(link.hash.slice(1)).hidden) showOnly({});
});
