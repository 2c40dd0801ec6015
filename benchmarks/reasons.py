"""Whether a reason is true of its words.

    python benchmarks/reasons.py --data DIR hotel=MODEL yelp=MODEL amazon=MODEL semeval14_restaurants

The sentences in model_written/ and the contrasts are a model's. No design was fitted to them, so tune on others.
`sentences`, `spot` and SemEval were labelled by people.
"""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import ROOT, cached, parser
from hotel_sentences import CONTRASTS
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.compiled_code import keep_compiled_code

SENTENCES_IN_A_TEXT = 5
THINGS = [
    "lobby", "manager", "coffee", "bathroom", "towel", "air conditioner", "check-in", "neighbourhood", "menu", "soup",
    "waiter", "music", "delivery", "packaging", "screen", "story", "acting", "fabric", "manual", "quality",
]  # fmt: skip


def written(name: str) -> list[list[str]]:
    path = Path(__file__).parent / "model_written" / f"{name}.txt"
    return [line.split("|") for line in path.read_text().splitlines()]


def positive(model: ProtoLensClassifier, texts: Sequence[str]) -> np.ndarray:
    return np.asarray(model.predict_proba(texts)[:, 1])


def triples(model: ProtoLensClassifier, name: str) -> dict[str, Any]:
    praise, complaints, facts = (positive(model, column) for column in zip(*written(f"{name}_triples"), strict=True))
    return {
        "read as the opposite": np.mean([praise < 0.4, complaints > 0.6]),
        "praise that counts": np.mean(praise > 0.55),
        "complaints that count": np.mean(complaints < 0.45),
        "facts that move it": np.mean(np.abs(facts - positive(model, [""])) > 0.2),
    }


def plain_praise(model: ProtoLensClassifier) -> dict[str, Any]:
    """Count the praise that is a reason for the positive class, alone and behind a complaint."""

    def is_praise(explanation: Any) -> bool:
        last = [reason.contributions for reason in explanation.reasons if reason.end >= len(explanation.text) - 1]
        return bool(sum(own["positive"] - own["negative"] for own in last) > 0.2)

    def counts(opening: str) -> float:
        texts = [f"{opening}{thing} was {word}." for thing in THINGS for word in ("good", "nice", "great")]
        return float(np.mean([is_praise(explanation) for explanation in model.explain(texts)]))

    return {"plain praise": counts("The "), 'plain praise after "but"': counts("The wait was awful, but the ")}


def people(model: ProtoLensClassifier) -> dict[str, Any]:
    """A frame's words are unseen if none of them is in the sentences that the reader learned from."""
    files = sorted((ROOT / "protolens_jax" / "sentences" / "opinions").rglob("*.*"))
    assert files, "The reader's sentences have moved."
    learned = " ".join(path.read_text() for path in files).lower()
    moves: dict[str, list[float]] = {"seen": [], "unseen": []}
    for frame, listed in written("people"):
        words = listed.split(",")
        is_seen = any(re.search(rf"\b{re.escape(word.lower())}\b", learned) for word in words)
        probabilities = positive(model, [frame.format(word) for word in words])
        moves["seen" if is_seen else "unseen"].append(np.ptp(probabilities))
    found: dict[str, Any] = {
        f"the most that a person moves it, in {len(own)} frames of {kind} words": max(own)
        for kind, own in moves.items()
    }
    found["frames that move by over 0.1"] = sum(move > 0.1 for own in moves.values() for move in own)
    return found


def misread(model: ProtoLensClassifier, name: str, rows: Sequence[Sequence[str]]) -> dict[str, Any]:
    texts, labels = zip(*rows, strict=True)
    found = model.assess(texts)
    wrong = found.label != list(labels)
    return {
        f"of {len(rows)} {name}, wrong": wrong.sum(),
        f"{name} wrong and not flagged": (wrong & ~found.needs_review).sum(),
        f"{name} flagged": found.needs_review.sum(),
    }


def spot(model: ProtoLensClassifier, path: Path) -> float:
    """Macro F1 over three classes, with two thresholds that the other nine of ten folds choose."""
    reviews = pd.read_json(path, lines=True).itertuples()
    segments, truth = zip(
        *((x.text[start:end], label) for x in reviews for start, end, label in x.segments), strict=True
    )
    scores = model.decision_function([re.sub(r" (?=n't|'\w|[.,!?;:)])", "", segment) for segment in segments])
    pairs = itertools.combinations(np.quantile(scores, np.linspace(0.2, 0.8, 19)), 2)
    options = [(scores > high).astype(int) - (scores < low) for low, high in pairs]
    labels = np.array(truth)

    def f1(option: np.ndarray, rows: np.ndarray) -> float:
        return float(f1_score(labels[rows], option[rows], average="macro"))

    held_out_f1 = []
    for rest, held in KFold(10, shuffle=True, random_state=0).split(labels):
        best = np.argmax([f1(option, rest) for option in options])
        held_out_f1.append(f1(options[best], held))
    return 100 * float(np.mean(held_out_f1))


def of_reviews(model: ProtoLensClassifier, name: str, data: Path) -> dict[str, Any]:
    sentences = pd.read_csv(data / "sentences" / "yelp.csv.gz")
    found = triples(model, name) | plain_praise(model) | people(model)
    found |= misread(model, "turns of phrase", written("turns"))
    found |= misread(model, "contrasts", [(text, label) for label, own in CONTRASTS.items() for text in own])
    found["sentences of Yelp"] = model.score(sentences.text, sentences.label)
    if name == "yelp":
        for unit in ("sentences", "clauses"):
            found[f"SPOT's {unit}"] = spot(model, data / "spot" / f"spot_yelp_{unit}.jsonl.gz")
    return found


def group_sentences(folder: Path, split: str) -> list[pd.DataFrame]:
    table = pd.read_json(folder / f"{split}.jsonl.gz", lines=True).sample(frac=1, random_state=0)
    return [table[start : start + SENTENCES_IN_A_TEXT] for start in range(0, len(table), SENTENCES_IN_A_TEXT)]


def several_labels(folder: Path) -> dict[str, Any]:
    """Sentences are joined into texts, and a text has the labels of all of them."""
    train = group_sentences(folder, "train")
    test = group_sentences(folder, "test")
    texts = [" ".join(part.text) for part in train]
    labels = [sorted(set(part.label.sum())) for part in train]
    model = ProtoLensClassifier().fit(texts, labels)
    hits = []
    for part, explanation in zip(test, cached(model).explain([" ".join(x.text) for x in test]), strict=True):
        ends = np.cumsum(part.text.str.len() + 1)
        for label in set(explanation.label) & set(part.label.sum()):
            reasons = explanation.for_label(label).reasons
            hits.append(bool(reasons) and label in part.label.iloc[np.searchsorted(ends, reasons[0].start, "right")])
    return {"top reasons in a sentence that has their label": np.mean(hits)}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("runs", nargs="+", metavar="NAME=MODEL", help="a data set and a model trained on it")
    arguments = flags.parse_args()
    keep_compiled_code()
    for name, _, saved in (run.partition("=") for run in arguments.runs):
        if saved:
            found = of_reviews(cached(ProtoLensClassifier.load(saved)), name, arguments.data)
        else:
            found = several_labels(arguments.data / name)
        for measure, value in found.items():
            print(f"{name}, {measure}: {value:.3g}", flush=True)


if __name__ == "__main__":
    main()
