"""Measure whether a model's phrases say what its prototypes match.

    python benchmarks/subjects.py --data DIR hotel=MODEL semeval14_restaurants

Hotel is scored on the subjects of `hotel_sentences.py`. SemEval trains its own model, on the polarity of the sentences
that have just one, and is scored on the subjects that people marked.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import parser, read_split
from hotel_sentences import SUBJECTS
from sklearn.cluster import KMeans

from protolens_jax import ProtoLensClassifier
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.explanation import Explanation
from protolens_jax.text.traits import FILLER_WORDS

JUDGE = "sentence-transformers/all-MiniLM-L6-v2"


def best_f1(groups: np.ndarray, truth: np.ndarray) -> float:
    """The F1 of the one group that best gathers the items for which `truth` holds."""
    hits = np.bincount(groups, truth)
    sizes = np.bincount(groups)
    return float((2 * hits / np.maximum(sizes + truth.sum(), 1)).max())


def from_pause_to_pause(phrase: str, corpus: str) -> bool:
    filler = rf"(?:(?:{'|'.join(FILLER_WORDS)}) +)*"
    for found in re.finditer(re.escape(phrase), corpus):
        before = corpus[max(found.start() - 60, 0) : found.start()]
        after = corpus[found.end() : found.end() + 1]
        starts_at_a_pause = re.search(rf"[.!?,;:()\n-]\W*{filler}$", before, re.IGNORECASE)
        ends_at_a_pause = re.search(r"[^\w ]", phrase[-1] + after)
        if starts_at_a_pause and ends_at_a_pause:
            return True
    return False


def f1_of_complaints(explanations: Sequence[Explanation]) -> dict[str, float]:
    """Give, for each of a hotel's `SUBJECTS`, the F1 of the one prototype that best gathers its complaints."""
    reasons = [reason for explanation in explanations for reason in explanation.reasons]
    complaints = [reason for reason in reasons if reason.contributions["negative"] > reason.contributions["positive"]]
    prototypes = np.array([reason.prototype for reason in complaints])
    scores = {}
    for subject, words in SUBJECTS.items():
        is_about_it = np.array([bool(re.search(words, reason.text, re.IGNORECASE)) for reason in complaints])
        scores[subject] = best_f1(prototypes, is_about_it)
    return scores


def sum_error(explanation: Explanation, name: Any) -> float:
    """Say how far a class's logit is from the sum of its baseline and its reasons."""
    of_reasons = sum(reason.contributions[name] for reason in explanation.reasons)
    return abs(explanation.baseline[name] + of_reasons - explanation.logits[name])


def reviews(model: ProtoLensClassifier, folder: Path) -> dict[str, object]:
    texts, _ = read_split(folder, "test")
    training_texts, _ = read_split(folder, "train")
    corpus = "\n".join(["", *training_texts, ""])
    explanations = list(model.explain(texts[: 902 if folder.name == "hotel" else 150]))
    top_reasons = [reason for explanation in explanations[:150] for reason in explanation.reasons[:3]]
    pairs = [text for reason in top_reasons for text in (reason.text, reason.phrase)]
    vectors = normalised(load_pretrained(JUDGE).encode(pairs))
    found: dict[str, object] = {
        "MiniLM cosine of the top three reasons": (vectors[::2] * vectors[1::2]).sum(axis=1).mean(),
        "phrases from pause to pause": np.mean([from_pause_to_pause(p.text, corpus) for p in model.prototypes()]),
        "sum error": max(sum_error(one, name) for one in explanations for name in one.logits),
    }
    if folder.name == "hotel":
        scores = {subject: round(f1, 2) for subject, f1 in f1_of_complaints(explanations).items()}
        tails = ["More" in r.phrase for e in explanations for r in e.reasons if r.text == "More"]
        found |= {"subject F1": np.mean(list(scores.values())), "by subject": scores, "More as itself": np.mean(tails)}
    return found


def only_one(values: Iterable[str]) -> str:
    """Give the value that all have, or nothing if they differ."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else ""


def polar_sentences(folder: Path, split: str) -> pd.DataFrame:
    """Read the sentences that have one clear `mood`, with their `subject` if they have only one."""
    table = pd.read_json(folder / f"{split}.jsonl.gz", lines=True)
    table["mood"] = [only_one(polarities.values()) for polarities in table.polarity]
    table["subject"] = [only_one(subjects) for subjects in table.label]
    return table[table.mood.isin(["positive", "negative"])]


def top_prototypes(model: ProtoLensClassifier, texts: Sequence[str]) -> np.ndarray:
    return np.array([e.reasons[0].prototype + 1 if e.reasons else 0 for e in model.explain(texts)])


def semeval(folder: Path) -> dict[str, object]:
    train = polar_sentences(folder, "train")
    test = polar_sentences(folder, "test").query("subject != ''")
    model = ProtoLensClassifier().fit(train.text, train.mood)
    k = len(model.prototypes())

    encoder = load_pretrained("intfloat/e5-small-v2")
    embedded = encoder.encode(train.text.tolist())
    centre = embedded.mean(axis=0)
    means = KMeans(k, n_init=3, random_state=0).fit(normalised(embedded - centre))
    ways = {
        "prototypes": top_prototypes(model, test.text),
        "k-means": means.predict(normalised(encoder.encode(test.text.tolist()) - centre)),
    }
    topics = [
        (test.subject == subject) & (test.mood == mood)
        for subject, mood in set(zip(test.subject, test.mood, strict=True))
    ]
    found: dict[str, object] = {"K": k, "accuracy": model.score(test.text, test.mood)}
    for name, groups in ways.items():
        found[f"{name}: best F1 for a subject and mood"] = np.mean([best_f1(groups, x.to_numpy()) for x in topics])
        found[f"{name}: purity in subject"] = pd.crosstab(groups, test.subject.to_numpy()).max(axis=1).sum() / len(test)
    return found


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("runs", nargs="+", metavar="NAME=MODEL", help="a data set and a model trained on it")
    arguments = flags.parse_args()
    for name, _, folder in (run.partition("=") for run in arguments.runs):
        data = arguments.data / name
        found = reviews(ProtoLensClassifier.load(folder), data) if folder else semeval(data)
        for measure, value in found.items():
            print(f"{name}, {measure}: {value}", flush=True)


if __name__ == "__main__":
    main()
