"""`protolens eval` and `protolens info`."""

import argparse
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from protolens_jax.cli.faithfulness import check_flags, further_metrics, read_marks
from protolens_jax.cli.inputs import in_chunks, open_model, read_examples
from protolens_jax.cli.outputs import check_output, output
from protolens_jax.cli.shell import say
from protolens_jax.evaluate.metrics import metrics_of
from protolens_jax.evaluate.reporting import Review, source_of
from protolens_jax.files import write_text
from protolens_jax.predicting import predictor_of
from protolens_jax.report.info import info_text
from protolens_jax.report.terminal import metrics_text
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.records import Confusion
from protolens_jax.storage import is_model
from protolens_jax.training.candidates import masker_of


def show_metrics(
    metrics: Mapping[str, Any], title: str, confusions: Sequence[Confusion], *, as_json: bool, out: Path | None
) -> None:
    with output(out) as file:
        print(json.dumps(metrics, indent=1) if as_json else metrics_text(metrics, title, confusions), file=file)


def score_table(arguments: argparse.Namespace, model: Model) -> tuple[dict[str, Any], Review]:
    """The model's metrics on the rows of the table that are new to it. The others are counted under `trained_on`."""
    data, marks = read_examples(arguments.data, arguments, model), read_marks(arguments, model)
    predictor = predictor_of(model)
    logits = np.concatenate([predictor.logits(texts) for texts in in_chunks(data.texts, len(data), model, len)])
    further = further_metrics(arguments, model, data if arguments.faithfulness or arguments.lime else None, marks)
    if (seen := model.provenance.trained_on(data.texts)).any():
        accuracy = float(model.targets.correct(logits[seen], data.labels[seen]).mean())
        further["trained_on"] = {"rows": int(seen.sum()), "accuracy": accuracy}
    new = Review(predictor, data.take(np.flatnonzero(~seen)), logits[~seen])
    return (
        metrics_of(model, new.logits, new.examples) if len(new.logits) else {"rows": 0, "accuracy": None}
    ) | further, new


def evaluate(arguments: argparse.Namespace) -> None:
    if arguments.out and arguments.report and arguments.out.resolve() == arguments.report.resolve():
        raise ProtoLensError(f"--out and --report both name {arguments.out}. Give each a file of its own.")
    for out in (arguments.out, arguments.report):
        check_output(out, *filter(None, (arguments.data, arguments.rationales)))
    check_flags(arguments)
    model = open_model(arguments)
    metrics, review = score_table(arguments, model)
    as_json = arguments.json or (arguments.out is not None and arguments.out.suffix.lower() == ".json")
    show_metrics(metrics, "Scores", review.confusions(), as_json=as_json, out=arguments.out)
    if arguments.report:
        source = source_of(model, arguments.model, arguments.data, len(review.examples))
        cases = review.cases(masker_of(review.examples) if is_model(arguments.report.resolve().parent) else None)
        write_text(arguments.report, review.page(source, cases, {"test": metrics} if metrics["rows"] else {}))
        say(f"Wrote {arguments.report}.")


def info(arguments: argparse.Namespace) -> None:
    found = open_model(arguments).info()
    print(json.dumps(found, indent=1) if arguments.json else info_text(found))
