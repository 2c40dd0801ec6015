"""What a team needs before it ships a model, with plain defaults. A finished model is kept in --out.

python benchmarks/shipping.py --data DIR several nlupp go_emotions
python benchmarks/shipping.py --data DIR confidence clinc banking77 yelp
python benchmarks/shipping.py --data DIR audit banking77
python benchmarks/shipping.py --data DIR update banking77
python benchmarks/shipping.py --data DIR typed hotel
"""

from pathlib import Path
from typing import Any

import numpy as np
from experiments import code_digest, splits
from harness import parser, print_row, tfidf, timed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.shell import keep_compiled_code
from protolens_jax.config import Config
from protolens_jax.data.header import Wanted
from protolens_jax.data.labels import number_labels
from protolens_jax.data.tables import Table
from protolens_jax.encoders.transformer_kind import TransformerKind

Split = tuple[list[str], list[Any]]


def cached(model: ProtoLensClassifier) -> ProtoLensClassifier:
    model._model = model._model.cached()
    return model


def trained(train: Split, folder: Path) -> ProtoLensClassifier:
    """The model in `folder`, unless other code trained it."""
    folder = folder.with_name(f"{folder.name}-{len(train[0])}-{code_digest()}")
    if not folder.exists():
        ProtoLensClassifier().fit(*train).save(folder)
    return cached(ProtoLensClassifier.load(folder))


def whole_texts(*columns: list[str]) -> list[np.ndarray]:
    """The encoder's embedding of each whole text, standardised on the first column."""
    encoder = TransformerKind(Config()).through_cache(Config())
    vectors = [encoder.read_phrases(texts).take(np.arange(len(texts)), (len(texts), 1))[:, 0] for texts in columns]
    return list(map(StandardScaler().fit(vectors[0].astype("f4")).transform, (part.astype("f4") for part in vectors)))


def several(train: Split, test: Split, data: Path, out: Path) -> dict[str, Any]:
    """Micro and macro F1. The baselines have a balanced regression for each label."""
    model = trained(train, out)
    fitting, truth = (number_labels(labels, model.classes_) for _, labels in (train, test))
    words, (known, held) = tfidf()[0].fit(train[0]), whole_texts(train[0], test[0])

    def regression(strength: float) -> OneVsRestClassifier:
        return OneVsRestClassifier(LogisticRegression(C=strength, max_iter=300, class_weight="balanced"))

    whole, cut = LogisticRegression(C=0.02, max_iter=300), len(known) // 5
    probabilities = OneVsRestClassifier(whole).fit(known[cut:], fitting[cut:]).predict_proba(known[:cut])
    threshold = max(
        np.arange(0.1, 0.55, 0.05), key=lambda t: f1_score(fitting[:cut], probabilities > t, average="micro")
    )
    predictions = {
        "ProtoLens": number_labels([tuple(row) for row in model.predict(test[0])], model.classes_),
        "TF-IDF": regression(10).fit(words.transform(train[0]), fitting).predict(words.transform(test[0])),
        "whole text": OneVsRestClassifier(whole).fit(known, fitting).predict_proba(held) > threshold,
    }
    return {
        name: " / ".join(f"{f1_score(truth, found, average=average):.3f}" for average in ("micro", "macro"))
        for name, found in predictions.items()
    }


def confidence(train: Split, test: Split, data: Path, out: Path) -> dict[str, Any]:
    model = trained(train, out)
    found, wanted = model.assess(test[0]), model.assess(test[0], accuracy=0.98)
    right = found["label"] == test[1]
    figures = {"accuracy": right.mean(), "mean confidence": found["confidence"].mean()}
    for name, answered in {"by default": ~found["needs_review"], "for 0.98": ~wanted["needs_review"]}.items():
        figures |= {f"answered {name}": answered.mean(), f"their accuracy {name}": right[answered].mean()}
    if any(data.glob("unknown.*")):
        strangers = [
            record.text for record in Table(next(data.glob("unknown.*")), Wanted("text"), Wanted("label")).records()
        ]
        unknown, known = model.assess(strangers), [1] * len(found) + [0] * len(strangers)
        figures |= {
            f"AUROC of {name}": roc_auc_score(known, [*found[name], *unknown[name]])
            for name in ("familiarity", "confidence")
        }
        figures["unknown texts flagged"] = unknown["needs_review"].mean()
    return figures


def audit(train: Split, test: Split, data: Path, out: Path) -> dict[str, Any]:
    """With 8% of the labels changed at random."""
    (texts, labels), rng, classes = train, np.random.default_rng(0), sorted(set(train[1]))
    changed, labels = rng.choice(len(texts), round(0.08 * len(texts)), replace=False), list(labels)
    for row in changed:
        labels[row] = classes[(classes.index(labels[row]) + rng.integers(1, len(classes))) % len(classes)]
    TransformerKind(Config()).through_cache(Config().updated({"windows.length": 12})).read(texts)
    fitting, _ = timed(lambda: ProtoLensClassifier().fit(texts, labels))
    auditing, found = timed(lambda: ProtoLensClassifier().audit(texts, labels))
    top = found[: len(changed)]
    hits = top[top["row"].isin(changed)]
    restored = (hits["suggested"] == [train[1][row] for row in hits["row"]]).mean()
    return {
        "changed among the top": len(hits) / len(top),
        "of those, suggested right": restored,
        "time over a fit": auditing / fitting,
    }


def update(train: Split, test: Split, data: Path, out: Path) -> dict[str, Any]:
    """From half the rows less one class, with three edits, to all the rows."""
    rows = [row for row in list(zip(*train, strict=True))[::2] if row[1] != train[1][0]]
    half: Any = [list(column) for column in zip(*rows, strict=True)]
    old = trained(half, out)
    gone = old.prototypes()[0]
    old = old.remove_prototypes([gone.id], *half).add_prototype("just a typed phrase", gone.label, *half)
    old = old.name_prototype(1, "Named")
    new = cached(old.update(*train))
    before, after = ([(p.id, p.text, p.name, p.typed) for p in model.prototypes()] for model in (old, new))
    kept = after[: len(before)] == before and gone.text not in [p.text for p in new.prototypes()]
    return {
        "before": cached(old).score(*test),
        "updated": new.score(*test),
        "afresh": trained(train, out).score(*test),
        "edits kept": kept,
    }


def typed(train: Split, test: Split, data: Path, out: Path) -> dict[str, Any]:
    """For each of ten misread test texts, add the clause that misled most, with the right class."""
    model = trained(train, out)
    wrong = [(e, label) for e, label in zip(model.explain(test[0]), test[1], strict=True) if e.label != label][:10]
    fixed, accuracies = [], []
    for explanation, label in wrong:
        edited = cached(model.add_prototype(max(explanation.reasons, key=lambda r: r.support).text, label, *train))
        fixed.append(edited.predict([explanation.text])[0] == label)
        accuracies.append(edited.score(*test))
    return {"texts fixed": np.mean(fixed), "accuracy before": model.score(*test), "mean after": np.mean(accuracies)}


PARTS = {part.__name__: part for part in (several, confidence, audit, update, typed)}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("part", choices=PARTS)
    flags.add_argument("names", nargs="+")
    flags.add_argument("--rows", type=int, nargs=2, default=(0, 0), help="the first so many training and test rows")
    arguments = flags.parse_args()
    keep_compiled_code()
    for name in arguments.names:
        data = arguments.data / name
        figures = PARTS[arguments.part](*splits(data, tuple(arguments.rows)), data, arguments.out / name)
        print_row(["data", *figures], header=True)
        print_row([name, *(f"{x:.3f}" if isinstance(x, float) else x for x in figures.values())])


if __name__ == "__main__":
    main()
