"""Accuracy against speed, beside other classifiers. With Yelp it draws runs/speed.png.

    pip install fasttext-wheel "model2vec[distill]" matplotlib
    python benchmarks/peers.py --data DIR yelp amazon

The ProtoLens models are those of student.py. All are timed in turns, from raw strings. model2vec's table is
distilled from the default encoder, and feeds a logistic regression.
"""

import functools
import re
import tempfile
from pathlib import Path
from typing import Any

import fasttext
import numpy as np
from harness import ROOT, cached, parser, print_row, read_split, tfidf
from matplotlib.figure import Figure
from model2vec import StaticModel
from model2vec.distill import distill
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from student import models, speeds

from protolens_jax.config import ENGLISH

_TOKEN = re.compile(r"\w+(?:'\w+)?|[!?]")
_TITLES = {"student": "Student alone", "both": "Student and transformer", "transformer": "Transformer"}


def _plain(text: str) -> str:
    return " ".join(_TOKEN.findall(text.lower()))


def with_fasttext(texts: list[str], labels: list[Any]) -> Any:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"__label__{label} {_plain(text)}\n" for text, label in zip(texts, labels, strict=True))
        file.flush()
        model = fasttext.train_supervised(file.name, epoch=25, lr=0.5, wordNgrams=2, dim=32, thread=1, verbose=0)
    return lambda rows: [found[0].removeprefix("__label__") for found in model.predict(list(map(_plain, rows)))[0]]


def with_model2vec(texts: list[str], labels: list[Any], kept: Path) -> Any:
    if not kept.exists():
        distill(ENGLISH).save_pretrained(kept)
    encode = functools.partial(StaticModel.from_pretrained(kept).encode, use_multiprocessing=False)
    linear = make_pipeline(FunctionTransformer(encode), StandardScaler(), LogisticRegression(max_iter=500))
    return linear.fit(texts, labels).predict


def draw(points: dict[str, tuple[float, float]], title: str) -> None:
    axes = (figure := Figure((7.5, 4), layout="constrained")).subplots()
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
        train, (texts, labels) = (read_split(arguments.data / name, split) for split in ("train", "test"))
        ours = models(arguments.data / name, arguments.out)
        others = {
            "TF-IDF": tfidf().fit(*train).predict,
            "fastText": with_fasttext(*train),
            "model2vec": with_model2vec(*train, arguments.out / "model2vec"),
        }
        answers = others | {key: cached(model).predict for key, model in ours.items()}
        rates = speeds(ours, others, texts)
        points = {key: (rates[key], np.mean(np.array(predict(texts)) == labels)) for key, predict in answers.items()}
        print_row([name, "accuracy", "texts/s", "over TF-IDF", "over the transformer", "explain's time"], header=True)
        for key, (rate, accuracy) in points.items():
            ratios = (rate / rates.get(other, np.nan) for other in ("TF-IDF", "transformer", f"{key}, explained"))
            print_row([key, f"{accuracy:.4f}", f"{rate:,.0f}", *(f"{ratio:.3g}" for ratio in ratios)])
        if name == "yelp":
            draw(points, f"Yelp: {len(train[0]):,} training and {len(texts):,} test reviews")


if __name__ == "__main__":
    main()
