"""The estimator with no tuning beside TF-IDF, when both train on the first few rows.

python benchmarks/few_rows.py --data DIR
"""

from harness import parser, print_row, read_split, tfidf

from protolens_jax import ProtoLensClassifier


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--test-rows", type=int, default=1600)
    arguments = flags.parse_args()
    print_row(["data", "training rows", "ProtoLens", "TF-IDF"], header=True)
    for name in ("steam", "ag_news"):
        texts, labels = read_split(arguments.data / name, "train")
        test = [column[: arguments.test_rows] for column in read_split(arguments.data / name, "test")]
        for rows in (200, 1600):
            model, baseline = (learner.fit(texts[:rows], labels[:rows]) for learner in (ProtoLensClassifier(), tfidf()))
            model._model = model._model.cached()  # So that the test texts are encoded once for both sizes.
            print_row([name, rows, f"{model.score(*test):.3f}", f"{baseline.score(*test):.3f}"])


if __name__ == "__main__":
    main()
