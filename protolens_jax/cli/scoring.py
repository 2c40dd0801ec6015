"""`protolens eval` and `protolens predict`."""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from protolens_jax.cli.faithfulness import check_flags, further_metrics, read_marks
from protolens_jax.cli.inputs import check_output, in_chunks, open_model, open_table, output, read_examples
from protolens_jax.cli.shell import say
from protolens_jax.data.tables import Record
from protolens_jax.data.writing import check_fits, write_delimited, write_table
from protolens_jax.errors import ProtoLensError, listing
from protolens_jax.evaluate.review import Review, source_of
from protolens_jax.files import write_text
from protolens_jax.records import Confusion
from protolens_jax.render.terminal import metrics_text
from protolens_jax.trained import TrainedModel


def show_metrics(
    metrics: Mapping[str, Any], title: str, confusions: Sequence[Confusion], *, as_json: bool, out: Path | None
) -> None:
    with output(out) as file:
        print(json.dumps(metrics, indent=1) if as_json else metrics_text(metrics, title, confusions), file=file)


def score_table(arguments: argparse.Namespace, model: TrainedModel) -> tuple[dict[str, Any], Review]:
    """The model's metrics on the labelled table that `arguments` name."""
    data, marks = read_examples(arguments.data, arguments, model), read_marks(arguments, model)
    logits = np.concatenate([model.logits(texts) for texts in in_chunks(data.texts, len(data), model, len)])
    further = further_metrics(arguments, model, data if arguments.faithfulness or arguments.lime else None, marks)
    return model.measure(logits, data) | further, Review(model, data, logits)


def evaluate(arguments: argparse.Namespace) -> None:
    for out in (arguments.out, arguments.report):
        check_output(out, *filter(None, (arguments.data, arguments.rationales)))
    check_flags(arguments)
    model = open_model(arguments)
    metrics, review = score_table(arguments, model)
    as_json = arguments.json or (arguments.out is not None and arguments.out.suffix.lower() == ".json")
    show_metrics(metrics, "Scores", review.confusions(), as_json=as_json, out=arguments.out)
    if arguments.report:
        source = source_of(model, arguments.model, arguments.data, len(review.examples))
        write_text(arguments.report, review.page(source, review.cases(), {"test": metrics}))
        say(f"Wrote {arguments.report}.")


def _predicted_rows(model: TrainedModel, records: Sequence[Record]) -> list[list[Any]]:
    """Each record's cells, label and probabilities. A blank text keeps its row and gets no prediction."""
    logits = model.logits([record.text for record in records if record.text])
    labels, probabilities = model.classes[model.targets.decide(logits)], model.targets.probabilities(logits)
    answers = zip(labels.tolist(), probabilities.round(6).tolist(), strict=True)
    blank = (None, [None] * len(model.classes))
    rows = []
    for record in records:
        label, shares = next(answers) if record.text else blank
        rows.append([*record.cells, label, *shares])
    return rows


def predict(arguments: argparse.Namespace) -> None:
    check_output(arguments.out, arguments.data)
    model = open_model(arguments)
    table = open_table(arguments.data, arguments, model.config.data)
    added = ["predicted_label", *(f"probability_{name}" for name in model.classes.tolist())]
    if taken := [name for name in added if name in table.names]:
        raise ProtoLensError(f"{table.path} already has the columns {listing(taken)}. Rename or remove them first.")
    names, total = table.names + added, table.check()

    def chunks() -> Iterator[list[list[Any]]]:
        for records in in_chunks(table.records(notices=False), total, model, lambda record: len(record.text)):
            yield _predicted_rows(model, records)

    if arguments.out is None:
        write_delimited(sys.stdout, names, chunks(), separator=",", verbatim=arguments.verbatim)
        return
    check_fits(arguments.out, names, ((record.number, record.cells) for record in table.records(notices=False)))
    types = [None] * len(table.names) if table.schema is None else table.schema.types
    types += [pyarrow.array(model.classes.tolist()).type, *[pyarrow.float64()] * len(model.classes)]
    write_table(arguments.out, names, chunks(), types=types, verbatim=arguments.verbatim)
    say(f"Wrote {total:,} rows to {arguments.out}.")
