"""`protolens predict` with a student alone, from file to file, beside the same job with TF-IDF and with fastText.

    pip install fasttext-wheel
    python benchmarks/large_file.py --data DIR yelp [--rows 200000]

The student is that of student.py. Each text is the first half of one real text and the second half of another, and no
two are the same. The other jobs are as a user would write them, with pandas. Each time includes starting Python and
opening the model.
"""

import argparse
import csv
import pickle
import random
import re
import tempfile
from pathlib import Path

from harness import COMMAND, measured, parser, print_row, read_split, tfidf
from student import models, train_fasttext

ROWS_AT_A_TIME = 8192
WITH_PANDAS = f"""
import sys
import pandas as pd
model, source, target = sys.argv[1:]
%s
with open(target, "w", newline="") as file:
    for number, rows in enumerate(pd.read_csv(source, chunksize={ROWS_AT_A_TIME}, keep_default_na=False)):
        rows.assign(**predict(rows.text)).to_csv(file, header=not number, index=False)
"""
TF_IDF = """
model = pd.read_pickle(model)
def predict(texts):
    chances = model.predict_proba(texts)
    return {"label": model.classes_[chances.argmax(axis=1)], **dict(zip(model.classes_, chances.round(6).T))}
"""
FAST_TEXT = r"""
import fasttext
model = fasttext.load_model(model)
def predict(texts):
    labels, chances = model.predict(texts.str.lower().str.findall(r"\w+(?:'\w+)?|[!?]").str.join(" ").tolist())
    return {"label": [found[0] for found in labels], "chance": [found[0] for found in chances]}
"""


def write_distinct(path: Path, texts: list[str], count: int) -> None:
    sentences = [re.split(r"(?<=[.!?]) ", text) for text in texts]
    rng = random.Random(0)
    seen = set[int]()
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text"])
        while len(seen) < count:
            one, other = rng.choices(sentences, k=2)
            first_half = one[: (len(one) + 1) // 2]
            second_half = other[(len(other) + 1) // 2 :]
            text = " ".join(first_half + second_half)
            if hash(text) not in seen:
                seen.add(hash(text))
                writer.writerow([len(seen), text])


def compare(arguments: argparse.Namespace, scratch: Path) -> None:
    data = arguments.data / arguments.name
    train = read_split(data, "train")
    models(data, arguments.out)["student"].save(scratch / "student")
    (scratch / "tfidf").write_bytes(pickle.dumps(tfidf().fit(*train)))
    train_fasttext(*train).save_model(str(scratch / "fasttext"))

    source = scratch / "texts.csv"
    target = scratch / "labels.csv"
    jobs = {
        "TF-IDF": [WITH_PANDAS % TF_IDF, scratch / "tfidf", source, target],
        "fastText": [WITH_PANDAS % FAST_TEXT, scratch / "fasttext", source, target],
        "student": [COMMAND, "predict", scratch / "student", source, "--out", target],
    }
    print_row(["job", "rows", "seconds", "GB in the largest process"], header=True)
    for times, names in ((1, list(jobs)), (0.25, ["student"]), (3, ["student"])):
        count = round(times * arguments.rows)
        write_distinct(source, train[0] + read_split(data, "test")[0], count)
        for name in names:
            target.unlink(missing_ok=True)
            cost = measured("-c", *jobs[name])
            print_row([name, f"{count:,}", f"{cost.seconds:.1f}", f"{cost.gigabytes:.2f}"])


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("name")
    flags.add_argument("--rows", type=int, default=200_000)
    with tempfile.TemporaryDirectory() as scratch:
        compare(flags.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
