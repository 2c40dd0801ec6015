"""Whether a summary's totals hold the truth, when one class's share of the test texts is tripled or cut to a third.

python benchmarks/totals.py --data DIR hotel=MODEL banking77=MODEL
"""

import numpy as np
import pandas as pd
from harness import cached, parser, print_row, read_split

from protolens_jax import ProtoLensClassifier

TRIALS = 100
TEXTS_IN_A_TRIAL = 600
LARGEST_SHARE = 0.9
"""A share of a half cannot be tripled."""


def draw_rows(is_of_the_class: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    """Draw texts, none of them twice, among which the class has `factor` times its usual share."""
    share = min(factor * is_of_the_class.mean(), LARGEST_SHARE)
    own = np.flatnonzero(is_of_the_class)
    others = np.flatnonzero(~is_of_the_class)
    size = min(TEXTS_IN_A_TRIAL, len(own) / share, len(others) / (1 - share))
    return np.append(rng.choice(own, int(size * share), False), rng.choice(others, int(size * (1 - share)), False))


def try_totals(model: ProtoLensClassifier, texts: list[str], labels: np.ndarray) -> pd.DataFrame:
    """Each trial is one group of a single summary. Give its row of `totals` for the class that was moved."""
    rng = np.random.default_rng(0)
    moved = rng.choice(model.classes_, TRIALS)
    factors = np.resize([3, 1 / 3], TRIALS)
    trials = [draw_rows(labels == label, factor, rng) for label, factor in zip(moved, factors, strict=True)]
    groups = np.repeat(np.arange(TRIALS), [len(rows) for rows in trials])
    subjects = {"subject": ["any"], "words": ["any"]}
    totals = model.summarise([texts[row] for row in np.concatenate(trials)], groups, subjects=subjects).totals
    own = totals[totals.label.to_numpy() == moved[totals.group.to_numpy(int)]]
    return own.assign(truth=[(labels[rows] == label).sum() for rows, label in zip(trials, moved, strict=True)])


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("runs", nargs="+", metavar="NAME=MODEL", help="a data set and a model trained on it")
    arguments = flags.parse_args()
    print_row(["data", "held", "mean truth", "error of the count", "of the estimate", "interval's width"], header=True)
    for run in arguments.runs:
        name, _, folder = run.partition("=")
        texts, labels = read_split(arguments.data / name, "test")
        found = try_totals(cached(ProtoLensClassifier.load(folder)), texts, np.array(labels))
        held = found.truth.between(found.low, found.high)
        means = [found.truth, found.predicted - found.truth, found.estimate - found.truth, found.high - found.low]
        print_row([name, f"{held.mean():.2f}", *(f"{column.abs().mean():.1f}" for column in means)])


if __name__ == "__main__":
    main()
