"""The student's accuracy and speed beside the transformer and TF-IDF, from raw strings. Models are kept in --out.

    python benchmarks/student.py --data DIR yelp amazon clinc

Timed texts are new to the student each time: its memory of words is cleared first.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from harness import COMMAND, cached, measured, parser, print_row, read_split, side_by_side, tfidf

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.shell import keep_compiled_code
from protolens_jax.text import sentences

WORDS = {"student": 1_000_000, "both": 60_000, "transformer": 6_000}
"""Each reader is timed on about so many, or on all the test rows. Other classifiers take the student's."""


def models(data: Path, out: Path) -> dict[str, ProtoLensClassifier]:
    """The three readers. Any that `out` lacks is made, and the cost of `speed-up` is printed."""
    slow, fast = out.resolve() / data.name, out.resolve() / f"{data.name}-fast"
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


def afresh(model: ProtoLensClassifier, work: Callable[..., Any], *arguments: Any) -> Any:
    sentences._memo.cache_clear()
    if student := model._model.student:
        student.vocabulary._memo.clear()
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
    return {
        name: len(texts) * words[len(some.get(name, some["student"])) - 1] / words[-1] / seconds
        for name, seconds in side_by_side(jobs).items()
    }


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("names", nargs="+")
    flags.add_argument("--untimed", action="store_true", help="accuracy alone")
    arguments = flags.parse_args()
    keep_compiled_code()
    for name in arguments.names:
        ours, baseline = models(arguments.data / name, arguments.out), tfidf()
        baseline.fit(*read_split(arguments.data / name, "train"))
        texts, labels = read_split(arguments.data / name, "test")
        rates = {} if arguments.untimed else speeds(ours, {"TF-IDF": baseline.predict}, texts)
        passed = (cached(ours["both"])._predictor.predict(texts).readers == "transformer").mean()
        print_row([f"{name}, {passed:.0%} passed on", "accuracy", "texts/s"], header=True)
        for key, model in {"TF-IDF": baseline, **{key: cached(model) for key, model in ours.items()}}.items():
            print_row([key, f"{model.score(texts, labels):.4f}", f"{rates.get(key, np.nan):,.0f}"])


if __name__ == "__main__":
    main()
