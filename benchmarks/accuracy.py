"""Run train.py from an empty cache, and check its accuracy, cost and explanations.

    python benchmarks/accuracy.py --data DIR hotel quickstart
    python benchmarks/accuracy.py --data DIR imdb yelp --set encoder.kind=light
    python benchmarks/accuracy.py --data DIR hotel:paper --set data.max_train=300

A finished run is not repeated. TF-IDF trains on the same rows, the validation rows included.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from harness import ROOT, measured, parser, print_row, tfidf, train_command

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.user_files import read_preset
from protolens_jax.data.datasets import load_dataset
from protolens_jax.recipes.choosing import configure


def audit(model: ProtoLensClassifier, train: list[str], test: list[str]) -> list[str]:
    """The figures that say whether the explanations are true."""
    prototypes = model.prototypes()
    phrases = [prototype.text for prototype in prototypes]
    corpus = "\0".join(train)
    similarity = model.transform(phrases)
    finds_itself = (similarity > similarity.diagonal()[:, None]).sum(axis=1) < 3
    explanations = list(model.explain(test))
    sum_error = 0.0
    for explanation in explanations:
        for name, logit in explanation.logits.items():
            evidence = sum(item.contributions[name] for item in explanation.evidence)
            sum_error = max(sum_error, abs(explanation.bias[name] + evidence - logit))
        spans = [span for item in explanation.evidence for span in item.spans]
        assert all(span.text == explanation.text[span.start : span.end] for span in spans)
    one_at_a_time = np.array([model.decision_function([text])[0] for text in test])
    drift = np.abs(one_at_a_time - model.decision_function(test)).max()
    return [
        f"{len({phrase for phrase in phrases if phrase in corpus})}/{len(phrases)}",
        f"{np.mean([prototype.examples[0].similarity for prototype in prototypes]):.3f}",
        f"{finds_itself.mean():.0%}",
        f"{sum_error:.0e}",
        f"{drift:.0e}",
    ]


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("names", nargs="+", help="data sets; one without a preset uses Hotel's")
    flags.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    flags.add_argument("--untimed", action="store_true", help="use the usual cache, and show no time")
    arguments = flags.parse_args()
    columns = ["data", "accuracy", "TF-IDF", "minutes", "GB", "distinct, verbatim", "cosine", "finds itself"]
    print_row([*columns, "sum error", "batch drift"], header=True)
    for choice in arguments.names:
        name, colon, variant = choice.partition(":")
        stem = name if (ROOT / "configs" / f"{name}.py").exists() else "hotel"
        preset = f"{stem}.py{colon}{variant}"
        settings = dict(pair.split("=") for pair in arguments.set)
        workdir = arguments.out / "accuracy" / "-".join([choice.replace(":", "-"), *settings.values()])
        if name != "quickstart":
            settings["data.path"] = (arguments.data / name).resolve()
            settings.setdefault("data.max_train", 0)
        with tempfile.TemporaryDirectory() as cache:
            if not (workdir / "metrics.json").exists():
                environment = {} if arguments.untimed else {"PROTOLENS_CACHE": cache}
                cost = measured(*train_command(preset, workdir, settings), **environment)
                (workdir / "cost.json").write_text(json.dumps(cost))
            chosen = read_preset(str(ROOT / "configs" / preset))
            _, config = configure(chosen.recipe, chosen.settings, settings)
            data = load_dataset(config.data, config.train.seed, Path(cache))
        train = [*data.train.texts, *data.validation.texts]
        test = list(data.test.texts)
        baseline = tfidf().fit(train, [*data.train.labels, *data.validation.labels]).score(test, data.test.labels)
        accuracy = json.loads((workdir / "metrics.json").read_text())["test"]["accuracy"]
        seconds, gigabytes = json.loads((workdir / "cost.json").read_text())
        minutes = "-" if arguments.untimed else f"{seconds / 60:.1f}"
        checks = audit(ProtoLensClassifier.load(workdir / "model"), train, test[: 20 if variant else 100])
        print_row([choice, f"{accuracy:.4f}", f"{baseline:.4f}", minutes, f"{gigabytes:.1f}", *checks])


if __name__ == "__main__":
    main()
