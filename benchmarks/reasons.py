"""Whether a reason is true of its words.

    python benchmarks/reasons.py --data DIR hotel=MODEL yelp=MODEL semeval14_restaurants

The sentences in model_written/ are a model's. Designs were tuned on their even lines, and the odd ones are scored
unless --tuning is given. `sentences`, `spot` and SemEval were labelled by people.
"""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import cached, parser
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.shell import keep_compiled_code

SENTENCES_IN_A_TEXT = 5


def written(name: str) -> list[list[str]]:
    return [
        line.split("|") for line in (Path(__file__).parent / "model_written" / f"{name}.txt").read_text().splitlines()
    ]


def triples(model: ProtoLensClassifier, kinds: list[str], half: slice) -> dict[str, Any]:
    rows = [row for kind in kinds for row in written(f"{kind}_triples")[half]]
    praise, complaints, facts = (model.predict_proba(column)[:, 1] for column in zip(*rows, strict=True))
    moves = [
        np.ptp(model.predict_proba([frame.format(word) for word in words.split(",")])[:, 1])
        for frame, words in written("people")[half]
    ]
    return {
        "read as the opposite": np.mean([praise < 0.4, complaints > 0.6]),
        "praise that counts": np.mean(praise > 0.55),
        "complaints that count": np.mean(complaints < 0.45),
        "facts that move it": np.mean(np.abs(facts - model.predict_proba([""])[0, 1]) > 0.2),
        "the most that a person moves it": max(moves),
        "the median of that over the frames": np.median(moves),
    }


def turns(model: ProtoLensClassifier) -> dict[str, Any]:
    texts, labels = zip(*written("turns"), strict=True)
    found = model.assess(texts)
    wrong = found.label != list(labels)
    return {"turns of phrase that are wrong": wrong.sum(), "and not flagged": (wrong & ~found.needs_review).sum()}


def spot(model: ProtoLensClassifier, path: Path) -> float:
    """Macro F1 over three classes, with two thresholds that the other nine of ten folds choose."""
    reviews = pd.read_json(path, lines=True).itertuples()
    segments, truth = zip(
        *((x.text[start:end], label) for x in reviews for start, end, label in x.segments), strict=True
    )
    scores = model.decision_function([re.sub(r" (?=n't|'\w|[.,!?;:)])", "", segment) for segment in segments])
    pairs = itertools.combinations(np.quantile(scores, np.linspace(0.2, 0.8, 19)), 2)
    options, labels = [(scores > high).astype(int) - (scores < low) for low, high in pairs], np.array(truth)

    def f1(option: np.ndarray, rows: np.ndarray) -> float:
        return float(f1_score(labels[rows], option[rows], average="macro"))

    folds = KFold(10, shuffle=True, random_state=0).split(labels)
    return 100 * float(np.mean([f1(max(options, key=lambda x: f1(x, rest)), held) for rest, held in folds]))


def of_reviews(model: ProtoLensClassifier, name: str, data: Path, half: slice) -> dict[str, Any]:
    sentences = pd.read_csv(data / "sentences" / "yelp.csv.gz")
    found = triples(model, ["hotel"] if name == "hotel" else ["hotel", "restaurant"], half) | turns(model)
    found["sentences of Yelp"] = model.score(sentences.text, sentences.label)
    for unit in ("sentences", "clauses") if name == "yelp" else ():
        found[f"SPOT's {unit}"] = spot(model, data / "spot" / f"spot_yelp_{unit}.jsonl.gz")
    return found


def joined(folder: Path, split: str) -> list[pd.DataFrame]:
    table = pd.read_json(folder / f"{split}.jsonl.gz", lines=True).sample(frac=1, random_state=0)
    return [table[start : start + SENTENCES_IN_A_TEXT] for start in range(0, len(table), SENTENCES_IN_A_TEXT)]


def several_labels(folder: Path) -> dict[str, Any]:
    """Sentences are joined into texts, and a text has the labels of all of them."""
    train, test = joined(folder, "train"), joined(folder, "test")
    model = ProtoLensClassifier().fit([" ".join(x.text) for x in train], [sorted(set(x.label.sum())) for x in train])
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
    flags.add_argument("--tuning", action="store_true", help="score the half that designs may be tuned on")
    arguments = flags.parse_args()
    keep_compiled_code()
    for name, _, saved in (run.partition("=") for run in arguments.runs):
        if saved:
            half = slice(int(not arguments.tuning), None, 2)
            found = of_reviews(cached(ProtoLensClassifier.load(saved)), name, arguments.data, half)
        else:
            found = several_labels(arguments.data / name)
        for measure, value in found.items():
            print(f"{name}, {measure}: {value:.3g}", flush=True)


if __name__ == "__main__":
    main()
