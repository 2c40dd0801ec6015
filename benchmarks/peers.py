"""Accuracy against speed, beside other classifiers. With Yelp it draws runs/speed.png.

    pip install fasttext-wheel "model2vec[distill]" matplotlib
    python benchmarks/peers.py --data DIR yelp amazon

The ProtoLens models are those of student.py. All are timed in turns, from raw strings. model2vec's table is
distilled from the default encoder, and feeds a logistic regression.
"""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from harness import ROOT, cached, parser, print_row, read_split, side_by_side, tfidf
from matplotlib.figure import Figure
from model2vec import StaticModel
from model2vec.distill import distill
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from student import forget_words, models, with_fasttext

from protolens_jax import ProtoLensClassifier
from protolens_jax.config.settings import ENGLISH

WORDS = {"student": 1_000_000, "both": 60_000, "transformer": 6_000}
"""Each reader is timed on about so many, or on all the test rows. Other classifiers take the student's."""
_TITLES = {"student": "Student alone", "both": "Student and transformer", "transformer": "Transformer"}


def afresh(model: ProtoLensClassifier, work: Callable[..., Any], *arguments: Any) -> Any:
    forget_words(model)
    return work(*arguments)


def top_reasons(model: ProtoLensClassifier, texts: list[str]) -> list[Any]:
    return [[(r.text, r.phrase, r.support) for r in e.reasons[:5]] for e in model.explain(texts)]


def speeds(ours: Mapping[str, ProtoLensClassifier], others: Mapping[str, Any], texts: list[str]) -> dict[str, float]:
    """Texts a second, scaled by words to those of average length. `others` are functions that predict."""
    words = np.cumsum([len(text.split()) for text in texts])
    some = {name: texts[: np.searchsorted(words, limit) + 1] for name, limit in WORDS.items()}
    jobs = {name: functools.partial(predict, some["student"]) for name, predict in others.items()}
    for name, model in ours.items():
        top_reasons(model, some["transformer"][:10])
        jobs[name] = functools.partial(afresh, model, model.predict, some[name])
    jobs["student, explained"] = functools.partial(
        afresh, ours["student"], top_reasons, ours["student"], some["student"]
    )
    rates = {}
    for name, seconds in side_by_side(jobs).items():
        n_timed = len(some.get(name, some["student"]))
        share_of_words = words[n_timed - 1] / words[-1]
        rates[name] = len(texts) * share_of_words / seconds
    return rates


def with_model2vec(texts: list[str], labels: list[Any], kept: Path) -> Any:
    if not kept.exists():
        distill(ENGLISH).save_pretrained(kept)
    encode = functools.partial(StaticModel.from_pretrained(kept).encode, use_multiprocessing=False)
    linear = make_pipeline(FunctionTransformer(encode), StandardScaler(), LogisticRegression(max_iter=500))
    return linear.fit(texts, labels).predict


def draw(points: dict[str, tuple[float, float]], title: str) -> None:
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*map(points.__getitem__, _TITLES), strict=True), color="#1763a6", linewidth=1, label="ProtoLens")
    for name, point in points.items():
        colour = "#1763a6" if name in _TITLES else "#566172"
        axes.scatter(*point, color=colour, zorder=2)
        axes.annotate(_TITLES.get(name, name), point, (0, 8), textcoords="offset points", ha="center", color=colour)
    axes.set(xscale="log", xlabel="Texts a second on two cores", ylabel="Test accuracy", title=title)
    axes.margins(0.15, 0.15)
    axes.legend(loc="lower left", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "runs" / "speed.png", dpi=110)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("names", nargs="+")
    arguments = flags.parse_args()
    for name in arguments.names:
        train = read_split(arguments.data / name, "train")
        texts, labels = read_split(arguments.data / name, "test")
        ours = models(arguments.data / name, arguments.out)
        others = {
            "TF-IDF": tfidf().fit(*train).predict,
            "fastText": with_fasttext(*train),
            "model2vec": with_model2vec(*train, arguments.out / "model2vec"),
        }
        answers = others | {key: cached(model).predict for key, model in ours.items()}
        rates = speeds(ours, others, texts)
        accuracies = {key: np.mean(np.array(predict(texts)) == labels) for key, predict in answers.items()}
        points = {key: (rates[key], accuracy) for key, accuracy in accuracies.items()}
        print_row([name, "accuracy", "texts/s", "over TF-IDF", "over the transformer", "explain's time"], header=True)
        for key, (rate, accuracy) in points.items():
            ratios = (rate / rates.get(other, np.nan) for other in ("TF-IDF", "transformer", f"{key}, explained"))
            print_row([key, f"{accuracy:.4f}", f"{rate:,.0f}", *(f"{ratio:.3g}" for ratio in ratios)])
        if name == "yelp":
            draw(points, f"Yelp: {len(train[0]):,} training and {len(texts):,} test reviews")


if __name__ == "__main__":
    main()
