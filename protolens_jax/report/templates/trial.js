// The server's page. The texts stay in this tab, and never go into the address.
const [text, message, result, pin, pinned] = ["text", "message", "result", "pin", "pinned"].map((id) => document.getElementById(id));
const TYPING = 300, PAUSE = 2000, RETRY = 1500; // In milliseconds.
let kept = JSON.parse(sessionStorage.getItem("protolens")) ?? { text: "", before: null, byHand: false };
let [shown, lastKey, timer, asking] = [null, 0];

const fits = (some) => Array.from(some).length <= text.dataset.most;

/** At most `width` characters, with an ellipsis after the last whole word if there are more. */
function shortened(some, width) {
  const letters = Array.from(some.slice(0, 2 * width + 2));
  if (letters.length <= width) return some;
  const space = letters.lastIndexOf(" ", width);
  return `${letters.slice(0, space > width / 2 ? space : width).join("")}...`;
}

function keep(changes) {
  kept = { ...kept, ...changes };
  pin.textContent = kept.before === null ? "Pin this text" : "Unpin";
  pin.disabled = kept.before === null && !(kept.text.trim() && fits(kept.text));
  pinned.textContent = kept.before === null ? "Pin it, change it, and see which reasons move." : `Compared with: ${shortened(kept.before, 200)}`;
  try {
    sessionStorage.setItem("protolens", JSON.stringify(kept));
  } catch {
    sessionStorage.removeItem("protolens"); // It is far over the server's limit too.
  }
}

function settle(html, problem = "") {
  result.innerHTML = html; // The server has escaped every text in it.
  result.ariaBusy = "false";
  message.textContent = problem;
  shown = html ? text.value : null;
}

function later(wait) {
  asking?.abort();
  clearTimeout(timer);
  timer = setTimeout(explain, wait);
}

async function explain() {
  if (!text.value.trim()) return settle("");
  const { signal } = (asking = new AbortController());
  const comparable = kept.before !== null && kept.before !== text.value && fits(kept.before);
  const body = JSON.stringify({ text: text.value, before: comparable ? kept.before : null });
  try {
    const response = await fetch("view", { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
    if (response.ok) return settle(await response.text());
    const detail = await response.json().then((problem) => problem.detail, () => null);
    if (signal.aborted) return;
    const tooLong = [413, 422].includes(response.status);
    settle("", tooLong ? text.dataset.tooLong : detail ?? `The server could not answer (status ${response.status}).`);
    if (response.status > 500) later(RETRY);
  } catch {
    if (signal.aborted) return;
    settle("", !fits(text.value) ? text.dataset.tooLong : "The server does not answer. Trying again.");
    if (fits(text.value)) later(RETRY);
  }
}

// Going back into a finished text pins it. Typing on at its end does not, and replacing all of it lets go.
text.addEventListener("beforeinput", ({ inputType }) => {
  const [start, end, length] = [text.selectionStart, text.selectionEnd, text.value.length];
  const revising = start < length || (inputType.startsWith("delete") && Date.now() - lastKey > PAUSE);
  if (end - start === length) keep(kept.byHand ? {} : { before: null });
  else if (revising && kept.before === null && shown === text.value) keep({ before: shown, byHand: false });
});
text.addEventListener("input", () => {
  lastKey = Date.now();
  keep(text.value.trim() || kept.byHand ? { text: text.value } : { text: "", before: null });
  result.ariaBusy = "true";
  later(TYPING);
});
pin.addEventListener("click", () => {
  keep(kept.before === null ? { before: text.value, byHand: true } : { before: null, byHand: false });
  later(0);
});
text.value = kept.text;
keep({});
explain();
