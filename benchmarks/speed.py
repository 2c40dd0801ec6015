"""The light encoder's speed beside TF-IDF on IMDB, and how its time and memory grow.

python benchmarks/accuracy.py --data DIR imdb --set encoder.kind=light
python benchmarks/speed.py --data DIR
"""

import csv
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import measured, parser, print_row, read_split, side_by_side, tfidf

from protolens_jax import ProtoLensClassifier, scoring


def main() -> None:
    arguments = parser(__doc__).parse_args()
    folder = (arguments.out / "imdb-light" / "model").resolve()
    model, texts = ProtoLensClassifier.load(folder), read_split(arguments.data / "imdb", "test")[0]
    baseline = tfidf().fit(*read_split(arguments.data / "imdb", "train"))
    short = [" ".join(text.split()[:100]) for text in texts[:2000]]
    long = [" ".join(short[start : start + 10]) for start in range(len(short))]
    compiled: Any = scoring._forward
    model.predict_proba(texts + short + long)
    print(f"Compilations for {len({len(text.split()) for text in texts + long})} lengths: {compiled._cache_size()}\n")

    def unseen(work: Callable[[list[str]], object], rows: list[str]) -> Callable[[], object]:
        """`work`, by a model that remembers none of these words from an earlier call."""
        encoder: Any = model._model.encoder
        return lambda: (encoder.vocabulary._memo.clear(), work(rows))

    def top_spans(rows: list[str]) -> object:
        return [[item.spans[0].text for item in explanation.top(5)] for explanation in model.explain(rows)]

    jobs = {
        "TF-IDF": lambda: baseline.predict_proba(texts),
        "predict_proba": unseen(model.predict_proba, texts),
        "explain": unseen(model.explain, texts),
        "explain, and read the top five spans": unseen(top_spans, texts),
    }
    seconds = side_by_side(jobs)
    print_row(["work", "texts/s", "time against predict_proba"], header=True)
    for name, taken in seconds.items():
        print_row([name, f"{len(texts) / taken:,.0f}", f"{taken / seconds['predict_proba']:.2f}"])

    inputs = {"few": texts[:1200], "many": texts, "short": short, "long": long}
    seconds = side_by_side({name: unseen(model.predict_proba, rows) for name, rows in inputs.items()})
    print(f"\nTen times the texts: {seconds['many'] / seconds['few']:.1f} times the time")
    print(f"Texts ten times as long: {seconds['long'] / seconds['short']:.1f} times the time\n")

    print_row(["`protolens predict`, rows of 12 words", "seconds", "GB"], header=True)
    with tempfile.TemporaryDirectory() as scratch:
        table, command = (
            Path(scratch) / "rows.csv",
            "import sys; from protolens_jax.cli.main import main; sys.exit(main())",
        )
        for count in (100_000, 1_000_000):
            pieces = (
                " ".join(words[at : at + 12])
                for words in map(str.split, itertools.cycle(texts))
                for at in range(0, len(words), 12)
            )
            with table.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([("id", "text"), *enumerate(itertools.islice(pieces, count))])
            cost = measured("-c", command, "predict", folder, table)
            print_row([f"{count:,}", f"{cost.seconds:.0f}", f"{cost.gigabytes:.2f}"])


if __name__ == "__main__":
    main()
