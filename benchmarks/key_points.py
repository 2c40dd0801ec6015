"""Whether a summary's key points are true, cover the complaints, and find what was planted and nothing else.

python benchmarks/key_points.py --data DIR planted hotel
python benchmarks/key_points.py --data DIR halvings hotel
python benchmarks/key_points.py --data DIR clauses hotel     # coverage, and clauses to judge by reading

The first ten planted complaints are everyday ones, of which the topic reader learned other wordings. It learned none
of the last five.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import parser, print_row

from protolens_jax import ProtoLensWarning, summarise
from protolens_jax.summary.summary import Summary

PLANTED = Path(__file__).with_name("model_written") / "planted.txt"
SHARE_PLANTED = 0.03
HALVINGS = 10
MOST_TEXTS = 8000
POINTS_TO_READ = 15
CLAUSES_TO_READ = 10
LESSER_TO_READ = 8


def texts_of(folder: Path) -> list[str]:
    """Take the test split, and fill up from the end of the training one. Designs were tried on its start."""
    tables = [pd.read_csv(path, keep_default_na=False) for path in sorted(folder.glob("*.csv.gz"))]
    return [text for table in tables for text in table.text[::-1]][:MOST_TEXTS]


def halve(n_texts: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(n_texts) * 2 // n_texts


def has_a_change(summary: Summary) -> bool:
    return bool(summary.key_points.significant.any() or summary.changes.significant.any())


def planted(folder: Path) -> None:
    """Each complaint opens 3% of the second half's texts, in five wordings that have no word in common."""
    texts = texts_of(folder)
    rng = np.random.default_rng(0)
    halves = halve(len(texts), rng)
    second_half = np.flatnonzero(halves)
    print_row(["planted", "first change", "significant", "share of its texts", "met"], header=True)
    for line in PLANTED.read_text(encoding="utf-8").splitlines():
        wordings = line.split(" | ")
        rows = rng.choice(second_half, round(SHARE_PLANTED * len(second_half)), replace=False)
        changed = list(texts)
        for turn, row in enumerate(rows):
            changed[row] = f"{wordings[turn % len(wordings)]} {texts[row]}"
        summary = summarise(changed, pd.Categorical(halves, ordered=True), verbose=False)
        points = summary.key_points[summary.key_points.subject != "general"]
        first = points.sort_values(["significant", "change"], ascending=False).iloc[0]
        members = summary.key_point_rows.row[summary.key_point_rows.key_point == first.key_point]
        share = np.isin(rows, members).mean()
        print_row([wordings[0], first["name"], first.significant, f"{share:.2f}", first.significant and share >= 0.7])


def halvings(folder: Path) -> None:
    texts = texts_of(folder)
    rng = np.random.default_rng(1)
    alarms = 0
    for _ in range(HALVINGS):
        alarms += has_a_change(summarise(texts, halve(len(texts), rng), verbose=False))
    print(f"Random halvings with a significant change: {alarms} of {HALVINGS}")


def clauses(folder: Path) -> None:
    summary = summarise(texts_of(folder), verbose=False)
    points = summary.key_points.query("label == 'negative' and subject != 'general'")
    members = summary.key_point_rows[summary.key_point_rows.key_point.isin(points.key_point)]
    complaining = summary.rows.row[summary.rows.label == "negative"].nunique()
    print(f"Of {complaining:,} complaining texts, {members.row.nunique() / complaining:.3f} have a key point.")
    lesser = points[POINTS_TO_READ:].sample(LESSER_TO_READ, weights="texts", random_state=3)
    for point in pd.concat([points.head(POINTS_TO_READ), lesser]).itertuples():
        print(f"\n{point.key_point}. {point.name} ({point.texts} texts)")
        own = members.clause[members.key_point == point.key_point]
        for clause in own.sample(CLAUSES_TO_READ if point.key_point <= POINTS_TO_READ else 2, random_state=3):
            print("  ", " ".join(clause.split()))


def main() -> None:
    parts = {part.__name__: part for part in (planted, halvings, clauses)}
    flags = parser(__doc__)
    flags.add_argument("part", choices=parts)
    flags.add_argument("name")
    arguments = flags.parse_args()
    warnings.simplefilter("ignore", ProtoLensWarning)
    parts[arguments.part](arguments.data / arguments.name)


if __name__ == "__main__":
    main()
