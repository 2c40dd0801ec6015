"""Accuracy against speed on all of one data set, beside other classifiers. It draws docs/speed.png.

    pip install torch sentence-transformers fasttext-wheel matplotlib
    python benchmarks/peers.py --data DIR

The ProtoLens models are those of student.py. All are timed in turns, from raw strings.
"""

import functools
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fasttext
import matplotlib.pyplot as plt
import numpy as np
from harness import ROOT, parser, print_row, read_split, side_by_side, tfidf
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from student import afresh, models

from protolens_jax.config import EncoderConfig

Predict = Callable[[list[str]], Any]
_SLOW_TEXTS = 200
_TOKEN = re.compile(r"\w+(?:'\w+)?|[!?]")
_TITLES = {
    "student": "ProtoLens, student alone",
    "both": "ProtoLens, student and transformer",
    "transformer": "ProtoLens, transformer",
}


def with_fasttext(texts: list[str], labels: list[Any]) -> Predict:
    def plain(text: str) -> str:
        return " ".join(_TOKEN.findall(text.lower()))

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"__label__{label} {plain(text)}\n" for text, label in zip(texts, labels, strict=True))
        file.flush()
        model = fasttext.train_supervised(file.name, epoch=25, lr=0.5, wordNgrams=2, dim=32, thread=1, verbose=0)
    return lambda rows: [found[0].removeprefix("__label__") for found in model.predict(list(map(plain, rows)))[0]]


def with_sentence_transformers(
    train: tuple[list[str], list[Any]], test: list[str], kept: Path, dtype: str
) -> tuple[Predict, Any]:
    """Its answers for `test` too. The embeddings take long, so they are `kept`."""
    encode = SentenceTransformer(EncoderConfig().name, device="cpu", model_kwargs={"dtype": dtype}).encode
    if not kept.exists():
        np.save(kept, encode(train[0] + test, batch_size=8))
    known, new = np.split(np.load(kept), [len(train[0])])
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=500)).fit(known, train[1])
    return lambda rows: model.predict(encode(rows, batch_size=8)), model.predict(new)


def draw(points: dict[str, tuple[float, float]], title: str) -> None:
    figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
    axes.plot(*zip(*(points[name] for name in _TITLES.values()), strict=True), color="#1763a6", linewidth=1)
    for name, point in points.items():
        colour = "#1763a6" if name in _TITLES.values() else "#566172"
        axes.scatter(*point, color=colour, zorder=2)
        below = name in ("fastText", _TITLES["transformer"], _TITLES["student"])
        axes.annotate(name, point, (0, -15 if below else 8), textcoords="offset points", ha="center", color=colour)
    axes.set(xscale="log", xlabel="Texts a second on two cores", ylabel="Test accuracy", title=title)
    axes.margins(0.22, 0.15)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs" / "speed.png", dpi=110)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--name", default="yelp")
    flags.add_argument("--dtype", default="float32", help="of sentence-transformers; bfloat16 is faster on some CPUs")
    arguments = flags.parse_args()
    data = arguments.data / arguments.name
    train, (texts, labels) = read_split(data, "train"), read_split(data, "test")
    others = {"TF-IDF": tfidf().fit(*train).predict, "fastText": with_fasttext(*train)}
    answers = {name: predict(texts) for name, predict in others.items()}
    jobs: dict[str, Any] = {name: functools.partial(predict, texts) for name, predict in others.items()}
    name, kept = "sentence-transformers", arguments.out / f"{data.name}-whole-texts.npy"
    predict, answers[name] = with_sentence_transformers(train, texts, kept, arguments.dtype)
    jobs[name], slow = functools.partial(predict, texts[:_SLOW_TEXTS]), {name, _TITLES["transformer"]}
    for key, model in models(data, arguments.out).items():
        name = _TITLES[key]
        answers[name] = model._twin(model._model.cached()).predict(texts)
        jobs[name] = afresh(model, functools.partial(model.predict, texts[: _SLOW_TEXTS if name in slow else None]))
    words = np.cumsum([len(text.split()) for text in texts])
    points = {
        name: (
            len(texts) * (words[_SLOW_TEXTS - 1] / words[-1] if name in slow else 1) / seconds,
            float(np.mean(np.array(answers[name]) == labels)),
        )
        for name, seconds in side_by_side(jobs).items()
    }
    print_row(["model", "accuracy", "texts/s"], header=True)
    for name, (speed, accuracy) in points.items():
        print_row([name, f"{accuracy:.3f}", f"{speed:,.0f}"])
    draw(points, f"{arguments.name.title()}: {len(train[0]):,} training and {len(texts):,} test reviews")


if __name__ == "__main__":
    main()
