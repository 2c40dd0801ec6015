"""The student's accuracy and speed beside the transformer and TF-IDF, from raw strings. Models are kept in --out.

python benchmarks/student.py --data DIR yelp amazon clinc
python benchmarks/student.py --data DIR imdb --max-train 9000 --test-rows 4000

Timed texts are new to the student each time: its memory of words is cleared first.
"""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import measured, parser, print_row, read_split, side_by_side, tfidf, timed

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.shell import keep_compiled_code
from protolens_jax.predicting import predictor_of
from protolens_jax.text import sentences

COMMAND = "import sys; from protolens_jax.cli.main import main; sys.exit(main())"
SLOW_WORDS = 15_000
"""The transformer alone is timed on about so many."""


def models(data: Path, out: Path, max_train: int = 0) -> dict[str, ProtoLensClassifier]:
    """The three readers. Any that `out` lacks is made, and the cost of `speed-up` is printed."""
    slow, fast = out.resolve() / data.name, out.resolve() / f"{data.name}-fast"
    if not slow.exists():
        ProtoLensClassifier(settings={"data.max_train": max_train}).fit(*read_split(data, "train")).save(slow)
    if not fast.exists():
        cost = measured("-c", COMMAND, "speed-up", slow, "--data", next(data.resolve().glob("train.*")), "--out", fast)
        print(f"speed-up on {data.name}: {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB", flush=True)
    both = ProtoLensClassifier.load(fast)
    return {
        "student": both._twin(both._model.student_alone()),
        "both": both,
        "transformer": both._twin(dataclasses.replace(both._model, student=None)),
    }


def afresh(model: ProtoLensClassifier, work: Callable[[], Any]) -> Callable[[], Any]:

    def run() -> Any:
        sentences._PARSED.clear()
        if student := model._model.student:
            student.vocabulary._memo.clear()
        return work()

    return run


def accustomed(model: ProtoLensClassifier, baseline: Any, earlier: list[str], texts: list[str]) -> float:
    """The student's speed over TF-IDF's on new `texts`, once it has read `earlier` ones, as in a long job."""
    ratios = []
    for _ in range(3):
        afresh(model, lambda: model.predict_proba(earlier))()
        ratios.append(timed(lambda: baseline.predict_proba(texts))[0] / timed(lambda: model.predict_proba(texts))[0])
    return float(np.median(ratios))


def top_reasons(model: ProtoLensClassifier, texts: list[str]) -> list[Any]:
    return [[(r.text, r.phrase, r.support) for r in e.reasons[:5]] for e in model.explain(texts)]


def speeds(found: dict[str, ProtoLensClassifier], baseline: Any, texts: list[str]) -> dict[str, float]:
    """Texts a second. The slower readers take fewer texts, and are scaled by words."""
    words = np.cumsum([len(text.split()) for text in texts])
    counts = {
        name: min(int(np.searchsorted(words, limit)) + 1, len(texts))
        for name, limit in {"student": words[-1], "both": 10 * SLOW_WORDS, "transformer": SLOW_WORDS}.items()
    }
    jobs, shares = {"TF-IDF": lambda: baseline.predict_proba(texts)}, {"TF-IDF": 1.0}
    for name, model in found.items():
        some = texts[: counts[name]]
        top_reasons(model, some[:20])
        jobs[name] = afresh(model, functools.partial(model.predict_proba, some))
        jobs[f"{name}, explained"] = afresh(model, functools.partial(top_reasons, model, some))
        shares[name] = shares[f"{name}, explained"] = words[counts[name] - 1] / words[-1]
    return {name: len(texts) * shares[name] / seconds for name, seconds in side_by_side(jobs).items()}


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("names", nargs="+")
    flags.add_argument("--max-train", type=int, default=0, help="rows that the transformer trains on")
    flags.add_argument("--test-rows", type=int, help="rows that the transformer is scored on")
    flags.add_argument("--untimed", action="store_true", help="accuracy alone")
    arguments = flags.parse_args()
    keep_compiled_code()
    for name in arguments.names:
        found = models(arguments.data / name, arguments.out, arguments.max_train)
        baseline = tfidf().fit(*read_split(arguments.data / name, "train"))
        texts, labels = read_split(arguments.data / name, "test")
        some = texts[: arguments.test_rows], labels[: arguments.test_rows]
        rates = {} if arguments.untimed else speeds(found, baseline, texts)
        alone = found["student"].score(texts, labels)
        if rates:
            ratio = accustomed(found["student"], baseline, read_split(arguments.data / name, "train")[0][:8000], texts)
            print(f"\nAfter 8,000 training texts, the student has {ratio:.2f} times TF-IDF's speed.")
        passed = (predictor_of(found["both"]._model, cached=True).predict(some[0]).readers == "transformer").mean()
        print(f"\n{name}: {passed:.1%} passed on. On all test rows, the student scores {alone:.4f}.")
        print_row(
            ["reader", "accuracy", "texts/s", "against TF-IDF", "against the transformer", "explain's time"],
            header=True,
        )
        scored = {"TF-IDF": baseline} | found
        for key, model in scored.items():
            cells = [key, f"{model.score(*some):.4f}"]
            if rate := rates.get(key):
                ratios = (rate / rates.get(other, np.nan) for other in ("TF-IDF", "transformer", f"{key}, explained"))
                cells += [f"{rate:,.0f}", *(f"{ratio:.3g}" for ratio in ratios)]
            print_row(cells)


if __name__ == "__main__":
    main()
