"""What `--faithfulness` and `--rationales` add to an evaluation."""

import argparse
import re
from typing import Any

from protolens_jax.cli.inputs import data_config, open_table
from protolens_jax.data.header import Wanted
from protolens_jax.data.splits import Examples, stratified_sample
from protolens_jax.evaluate.faithfulness import check_options, faithfulness, overlap
from protolens_jax.evaluate.rationales import marked_spans
from protolens_jax.predicting import predictor_of
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.runtime.values import is_blank
from protolens_jax.text.words import Span

Marks = dict[str, list[Span]]


def _phrases(cell: Any) -> Any:
    return cell if isinstance(cell, list) or is_blank(cell) else re.split(r"[|\r\n]", str(cell))


def read_marks(arguments: argparse.Namespace, model: Model) -> Marks:
    """What the `--rationales` table marks in each of its texts. Rows with the same text add up."""
    if arguments.rationales is None:
        return {}
    table = open_table(arguments.rationales, arguments, data_config(model))
    column = table.columns(Wanted("rationale", arguments.rationale_column))[0]
    marks: Marks = {}
    for number, text, cells, _ in table.records():
        where = f"Row {number} of {table.path}"
        if not text:
            raise ProtoLensError(f"{where} has no text. Repeat the text in each row that marks a part of it.")
        marks.setdefault(text, []).extend(marked_spans(text, _phrases(cells[column]), where))
    if not any(marks.values()):
        raise ProtoLensError(f"{table.path} marks nothing in its column {table.names[column]!r}.")
    return marks


def check_flags(arguments: argparse.Namespace) -> None:
    if arguments.sample < 0:
        raise ProtoLensError(f"--sample must be a number of rows, or 0 for all, not {arguments.sample}.")
    check_options(1, None, arguments.lime)


def further_metrics(arguments: argparse.Namespace, model: Model, data: Examples | None, marks: Marks) -> dict[str, Any]:
    """The faithfulness on a sample of `data`, if there is any, and the overlap with `marks`, if there are any."""
    metrics, predictor = {}, predictor_of(model)
    if data is not None and isinstance(model.targets, Rating):
        raise ProtoLensError("Faithfulness is measured in a class's probability, which a rating does not have.")
    if data is not None:
        some = stratified_sample(data, arguments.sample, 0)
        metrics["faithfulness"] = faithfulness(
            predictor, some.texts, some.labels, top=None, lime_samples=arguments.lime, progress=True
        )
    if marks:
        metrics["rationales"] = overlap(predictor, list(marks), list(marks.values()), top=None)
    return metrics
