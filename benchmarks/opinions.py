"""How well a summary with no model agrees with people's labels, and what masking costs it.

python benchmarks/opinions.py --data DIR agreement      # mood/test.csv.gz, oats/ and suggestions/
python benchmarks/opinions.py --data DIR masking        # yelp_stars/, from an empty cache and then again
python benchmarks/opinions.py --data DIR clauses        # 100 each from yelp/ and cfpb/, to judge by reading
"""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from harness import parser, print_row, timed
from sklearn.metrics import f1_score

from protolens_jax import summarise
from protolens_jax.summary.masked import MaskedTexts

MOODS = np.array(["negative", "neutral", "positive"])
OF_EACH_MOOD = 500
TEXTS_TO_READ = 600
CLAUSES_TO_READ = 100


def rows_with_each_label(texts: Sequence[str]) -> pd.DataFrame:
    """Count each text's rows in `summary.rows` by their label, [texts, labels]."""
    summary = summarise(texts, verbose=False)
    counts = pd.crosstab(summary.rows.row, summary.rows.label)
    return counts.reindex(index=range(len(texts)), columns=summary.classes, fill_value=0)


def overall_moods(texts: Sequence[str]) -> np.ndarray:
    counts = rows_with_each_label(texts)
    return np.asarray(MOODS[1 + np.sign(counts.positive - counts.negative)])


def one_sided_sentences(path: Path) -> pd.DataFrame:
    """Sample OATS's sentences that only complain, and as many that only praise."""
    table = pd.read_json(path, lines=True)
    moods = [{opinion["mood"] for opinion in opinions} for opinions in table.opinions]
    table["label"] = [own.pop() if len(own) == 1 else None for own in moods]
    one_sided = table[table.label.isin(["negative", "positive"])]
    return one_sided.groupby("label").sample(OF_EACH_MOOD, random_state=0)


def agreement(data: Path) -> None:
    for source, table in pd.read_csv(data / "mood" / "test.csv.gz").groupby("source"):
        print_row([source, f"macro F1 {f1_score(table.label, overall_moods(list(table.text)), average='macro'):.3f}"])
    for field in ("hotels", "food"):
        table = one_sided_sentences(data / "oats" / f"{field}.jsonl.gz")
        given = overall_moods(list(table.text))
        found = (table.label == given).groupby(table.label).mean()
        opposite = np.mean((table.label != given) & (given != "neutral"))
        print_row(
            [field, f"complaints {found.negative:.3f}", f"praise {found.positive:.3f}", f"opposite {opposite:.3f}"]
        )
    table = pd.read_csv(data / "suggestions" / "software.csv.gz", keep_default_na=False)
    has_a_request = rows_with_each_label(list(table.text)).request > 0
    print_row(["requests", f"F1 {f1_score(table.label == 'suggestion', has_a_request):.3f}"])


def masking(data: Path) -> None:
    texts = list(pd.read_csv(data / "yelp_stars" / "train.csv.gz").text)
    rows = range(len(texts))
    to_mask = timed(lambda: MaskedTexts(texts, rows).wholes(rows))[0]
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PROTOLENS_CACHE"] = cache
        for run in ("from an empty cache", "again"):
            in_all = timed(lambda: summarise(texts, verbose=False).rows)[0]
            print_row([run, f"{in_all:.1f} s", f"masking {to_mask:.1f} s", f"adds {to_mask / (in_all - to_mask):.0%}"])


def clauses(data: Path) -> None:
    for name in ("yelp/test.csv.gz", "cfpb/all.csv.gz"):
        texts = list(pd.read_csv(data / name).text[:TEXTS_TO_READ])
        rows = summarise(texts, verbose=False).rows.dropna(subset="clause").drop_duplicates(["row", "start"])
        for row in rows.sample(CLAUSES_TO_READ, random_state=0).itertuples():
            print_row([name, row.label, " ".join(row.clause.split())])


def main() -> None:
    parts = {part.__name__: part for part in (agreement, masking, clauses)}
    flags = parser(__doc__)
    flags.add_argument("part", choices=parts)
    arguments = flags.parse_args()
    parts[arguments.part](arguments.data)


if __name__ == "__main__":
    main()
