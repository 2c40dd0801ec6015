"""Accuracy from few labels, beside other classifiers on the same rows.

    python benchmarks/few_rows.py --data DIR shots banking77 clinc
    python benchmarks/few_rows.py --data DIR long cfpb ag_news yelp amazon hotel
    python benchmarks/few_rows.py --data DIR names banking77
    python benchmarks/few_rows.py --data DIR suggest banking77      # needs matplotlib, and draws runs/suggest.png
    python benchmarks/few_rows.py --data DIR setfit banking77       # needs setfit
    python benchmarks/few_rows.py --data DIR cost banking77         # from an empty cache

The unlabelled texts are the rest of the training split.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import COMMAND, ROOT, cached, embeddings, measured, parser, print_row, read_split, tfidf
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.compiled_code import keep_compiled_code
from protolens_jax.config.settings import ENGLISH

SHOTS = (5, 10)
SEEDS = (0, 1, 2)
ROUNDS = 4
ROWS_IN_A_ROUND = 150


def logistic_regression() -> Pipeline:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))


def read_table(folder: Path, split: str) -> pd.DataFrame:
    texts, labels = read_split(folder, split)
    return pd.DataFrame({"text": texts, "label": labels})


def shots(folder: Path) -> None:
    more, _ = read_split(folder, "train")
    test = read_split(folder, "test")
    print_row(["rows a class", "model", "accuracy", "mean confidence", "mean interval", "that hold it"], header=True)
    for count in SHOTS:
        texts, labels = read_split(folder, f"train_{count}")
        linear = logistic_regression().fit(embeddings(texts), labels)
        print_row([count, "TF-IDF", f"{tfidf().fit(texts, labels).score(*test):.4f}"])
        print_row([count, "logistic regression", f"{linear.score(embeddings(test[0]), test[1]):.4f}"])
        for name, unlabelled in {"ProtoLens": None, "with unlabelled rows": more}.items():
            runs = []
            for seed in SEEDS:
                model = ProtoLensClassifier(random_state=seed).fit(texts, labels, unlabelled=unlabelled)
                found = cached(model).assess(test[0])
                low, high = model.validation_["interval"]
                accuracy = (found.label == test[1]).mean()
                runs.append((accuracy, found.confidence.mean(), low, high, low <= accuracy <= high))
            accuracy, confidence, low, high, held = np.mean(runs, axis=0)
            print_row([count, name, f"{accuracy:.4f}", f"{confidence:.3f}", f"{low:.3f} to {high:.3f}", f"{held:.0%}"])


def long(folder: Path) -> None:
    """Longer texts, cut to 500 characters: 8 rows for each class, 300 unlabelled, and 400 others to score."""
    if folder.name == "cfpb":
        table = pd.read_csv(folder / "all.csv.gz").rename(columns={"issue": "label"}).sample(frac=1, random_state=0)
        table = table[table.label.isin(table.label.value_counts().index[:6])]
        rest, test = table[:1000], table[-400:]
    else:
        rest = read_table(folder, "train")
        test = read_table(folder, "test")
    rest = rest.assign(text=rest.text.str[:500])
    test = test.assign(text=test.text.str[:500])[:400]
    runs = []
    for seed in SEEDS:
        rows = rest[300:].sample(frac=1, random_state=seed).groupby("label").head(8)
        linear = logistic_regression().fit(embeddings(rows.text), rows.label)
        scores = [
            tfidf().fit(rows.text, rows.label).score(test.text, test.label),
            linear.score(embeddings(test.text), test.label),
        ]
        for unlabelled in (None, rest.text[:300]):
            model = ProtoLensClassifier(random_state=seed).fit(rows.text, rows.label, unlabelled=unlabelled)
            scores.append(cached(model).score(test.text, test.label))
        runs.append(scores)
    print_row(["TF-IDF", "logistic regression", "ProtoLens", "with unlabelled rows"], header=True)
    print_row([f"{score:.3f}" for score in np.mean(runs, axis=0)])


def names(folder: Path) -> None:
    texts, labels = read_split(folder, "train")
    test = read_split(folder, "test")
    descriptions = {name: name.replace("_", " ") for name in sorted(set(labels))}
    models = (
        ProtoLensClassifier(random_state=seed).fit([], [], descriptions=descriptions, unlabelled=texts)
        for seed in SEEDS
    )
    print(f"From names and unlabelled rows: {np.mean([cached(model).score(*test) for model in models]):.4f}")


def suggest(folder: Path) -> None:
    from matplotlib.figure import Figure

    table = read_table(folder, "train")
    test = read_split(folder, "test")
    figure = Figure((6, 3.2), layout="constrained")
    axes = figure.subplots()
    for way, style in {"suggested": "-", "random": "--"}.items():
        rows = table.groupby("label").head(2).index
        curve = {}
        for _ in range(ROUNDS + 1):
            model = cached(ProtoLensClassifier().fit(table.text[rows], table.label[rows]))
            curve[len(rows)] = model.score(*test)
            print_row([way, len(rows), f"{curve[len(rows)]:.4f}"])
            rest = table.drop(rows)
            picked = model.suggest(rest.text, ROWS_IN_A_ROUND).row if way == "suggested" else range(ROWS_IN_A_ROUND)
            rows = rows.append(rest.index[list(picked)])  # The table is shuffled.
        axes.plot(list(curve), list(curve.values()), marker="o", linestyle=style, label=way)
    axes.set(xlabel="Labelled rows", ylabel="Test accuracy", title=f"{folder.name.title()}, from two rows a class")
    axes.legend()
    axes.spines[["top", "right"]].set_visible(False)
    (ROOT / "runs").mkdir(exist_ok=True)
    figure.savefig(ROOT / "runs" / "suggest.png", dpi=100)


def setfit(folder: Path) -> None:
    """With 200 steps of 16 pairs, which is what two cores afford. Its default is every pair."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    test = read_split(folder, "test")
    for count in SHOTS:
        texts, labels = read_split(folder, f"train_{count}")
        model = SetFitModel.from_pretrained(ENGLISH)
        rows = Dataset.from_dict({"text": texts, "label": labels})
        with tempfile.TemporaryDirectory() as scratch:
            options = TrainingArguments(scratch, max_steps=200, save_strategy="no", report_to="none")
            Trainer(model, options, rows).train()
        print_row([count, "SetFit", f"{np.mean(np.array(model.predict(test[0])) == test[1]):.4f}"])


def cost(folder: Path) -> None:
    print_row(["unlabelled rows", "seconds", "GB"], header=True)
    for more in ([], ["--unlabelled", next(folder.glob("train.*"))]):
        with tempfile.TemporaryDirectory() as scratch:
            command = ["train", next(folder.glob("train_5.*")), *more, "--out", Path(scratch, "model")]
            seconds, gigabytes = measured("-c", COMMAND, *command, PROTOLENS_CACHE=scratch)
        n_unlabelled = len(read_table(folder, "train")) if more else 0
        print_row([n_unlabelled, f"{seconds:.0f}", f"{gigabytes:.1f}"])


def main() -> None:
    parts = {part.__name__: part for part in (shots, long, names, suggest, setfit, cost)}
    flags = parser(__doc__)
    flags.add_argument("part", choices=parts)
    flags.add_argument("names", nargs="+")
    arguments = flags.parse_args()
    keep_compiled_code()
    for name in arguments.names:
        print(f"\n{name}")
        parts[arguments.part]((arguments.data / name).resolve())


if __name__ == "__main__":
    main()
