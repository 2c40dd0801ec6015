"""The student's accuracy and speed beside TF-IDF, fastText and the transformer, from raw strings.

    pip install fasttext-wheel
    python benchmarks/student.py --data DIR yelp amazon clinc

Models are kept in --out. The fast classifiers take turns on one core, on Linux. Each reads the training texts with the
student's memory of words cleared, then the test texts, and then the training texts again. The transformer, alone and
behind the student, reads the test texts on all cores.
"""

import contextlib
import dataclasses
import functools
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import fasttext
import numpy as np
from harness import COMMAND, measured, parser, print_row, read_split, side_by_side, tfidf, timed
from threadpoolctl import threadpool_limits

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.compiled_code import keep_compiled_code
from protolens_jax.text import sentences

Predict = Callable[[list[str]], Any]

PASSES = ("first texts", "further texts", "the first again")
_TOKEN = re.compile(r"\w+(?:'\w+)?|[!?]")


def models(data: Path, out: Path) -> dict[str, ProtoLensClassifier]:
    """The three readers. Any that `out` lacks is made, and the cost of `speed-up` is printed."""
    slow = out.resolve() / data.name
    fast = out.resolve() / f"{data.name}-fast"
    if not slow.exists():
        ProtoLensClassifier().fit(*read_split(data, "train")).save(slow)
    if not fast.exists():
        cost = measured("-c", COMMAND, "speed-up", slow, "--data", next(data.resolve().glob("train.*")), "--out", fast)
        print(f"speed-up on {data.name}: {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB", flush=True)
    both = ProtoLensClassifier.load(fast)
    return {
        "student": both._twin(both._model.student_alone()),
        "both": both,
        "transformer": both._twin(dataclasses.replace(both._model, student=None)),
    }


def _plain(text: str) -> str:
    return " ".join(_TOKEN.findall(text.lower()))


def train_fasttext(texts: list[str], labels: list[Any]) -> Any:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"__label__{label} {_plain(text)}\n" for text, label in zip(texts, labels, strict=True))
        file.flush()
        return fasttext.train_supervised(file.name, epoch=25, lr=0.5, wordNgrams=2, dim=32, thread=1, verbose=0)


def with_fasttext(texts: list[str], labels: list[Any]) -> Predict:
    model = train_fasttext(texts, labels)

    def predict(rows: list[str]) -> list[str]:
        answers, _ = model.predict(list(map(_plain, rows)))
        return [best.removeprefix("__label__") for (best,) in answers]

    return predict


def forget_words(model: ProtoLensClassifier) -> None:
    """Clear all that the process has learned of words by reading them."""
    sentences._memo.cache_clear()
    sentences._traits.clear()
    if student := model._model.student:
        student.vocabulary._memo.clear()


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    with threadpool_limits(1):
        yield
    os.sched_setaffinity(0, cores)


def rates(
    predictors: Mapping[str, Predict], student: ProtoLensClassifier, first: list[str], further: list[str]
) -> dict[str, list[float]]:
    """Give each predictor's texts a second in each of the `PASSES`."""
    passes = dict(zip(PASSES, (first, further, first), strict=True))
    jobs: dict[str, Callable[[], Any]] = {"forget": functools.partial(forget_words, student)}
    for part, texts in passes.items():
        jobs |= {f"{name}: {part}": functools.partial(predict, texts) for name, predict in predictors.items()}
    seconds = side_by_side(jobs, rounds=5)
    return {name: [len(texts) / seconds[f"{name}: {part}"] for part, texts in passes.items()] for name in predictors}


def compare_fast_ones(data: Path, student: ProtoLensClassifier) -> None:
    train = read_split(data, "train")
    texts, labels = read_split(data, "test")
    predictors = {"TF-IDF": tfidf().fit(*train).predict, "fastText": with_fasttext(*train), "student": student.predict}
    with on_one_core():
        speeds = rates(predictors, student, train[0], texts)
    print_row([f"{data.name}: texts/s on one core, and over TF-IDF", "accuracy", *PASSES], header=True)
    for name, predict in predictors.items():
        cells = [f"{own:,.0f}, {own / base:.2f}" for own, base in zip(speeds[name], speeds["TF-IDF"], strict=True)]
        print_row([name, f"{np.mean(np.array(predict(texts)) == labels):.4f}", *cells])


def compare_with_the_transformer(data: Path, ours: Mapping[str, ProtoLensClassifier]) -> None:
    texts, labels = read_split(data, "test")
    print_row([f"{data.name}: on all cores", "accuracy", "texts/s", "read by the transformer"], header=True)
    for name, model in ours.items():
        model.predict(texts[:100])
        seconds, found = timed(functools.partial(model._predictor.predict, texts))
        accuracy = np.mean(model.classes_[found.logits.argmax(axis=1)] == labels)
        passed = np.mean(found.readers == "transformer")
        print_row([name, f"{accuracy:.4f}", f"{len(texts) / seconds:,.1f}", f"{passed:.1%}"])


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("names", nargs="+")
    arguments = flags.parse_args()
    keep_compiled_code()
    for name in arguments.names:
        ours = models(arguments.data / name, arguments.out)
        compare_fast_ones(arguments.data / name, ours["student"])
        compare_with_the_transformer(arguments.data / name, ours)


if __name__ == "__main__":
    main()
