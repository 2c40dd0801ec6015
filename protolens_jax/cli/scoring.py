"""`protolens eval`: score a model on a labelled table."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import INPUT, add_columns, add_command, add_model
from protolens_jax.cli.shell import Parser, say
from protolens_jax.data.files import write_text
from protolens_jax.runtime.errors import ProtoLensError

if TYPE_CHECKING:
    from protolens_jax.data.splits import Examples
    from protolens_jax.evaluate.reporting import ScoredExamples
    from protolens_jax.runtime.model import Model
    from protolens_jax.runtime.records import Confusion

Marks = dict[str, list[tuple[int, int]]]
"""The offsets of what a person has marked, by text."""


def add_faithfulness(parser: Parser) -> None:
    group = parser.add_argument_group("measuring the explanations")
    group.add_argument(
        "--faithfulness", action="store_true", help="delete and keep the listed reasons, and random spans"
    )
    group.add_argument(
        "--lime", type=int, nargs="?", const=500, default=0, metavar="N",
        help="--faithfulness, and beside it LIME with N samples for each text (default: 500)",
    )  # fmt: skip
    group.add_argument("--sample", type=int, default=200, metavar="N", help="rows for these (default: 200; 0 is all)")
    group.add_argument(
        "--rationales", type=Path, metavar="FILE", help="a table of texts and the phrases marked in them"
    )
    group.add_argument("--rationale-column", default="", metavar="NAME", help="its column of phrases")


def _phrases(cell: Any) -> Any:
    from protolens_jax.runtime.inputs import is_blank

    return cell if isinstance(cell, list) or is_blank(cell) else re.split(r"[|\r\n]", str(cell))


def read_marks(arguments: argparse.Namespace, model: Model) -> Marks:
    """What the `--rationales` table marks in each of its texts. Rows with the same text add up."""
    from protolens_jax.cli import inputs
    from protolens_jax.data.columns import ColumnRequest
    from protolens_jax.evaluate.marks import marked_spans

    if arguments.rationales is None:
        return {}
    table = inputs.open_table(arguments.rationales, arguments, inputs.data_config(model))
    column = table.columns(ColumnRequest("rationale", arguments.rationale_column))[0]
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
    from protolens_jax.evaluate.faithfulness import check_options

    if arguments.sample < 0:
        raise ProtoLensError(f"--sample must be a number of rows, or 0 for all, not {arguments.sample}.")
    check_options(1, None, arguments.lime)


def further_metrics(arguments: argparse.Namespace, model: Model, data: Examples | None, marks: Marks) -> dict[str, Any]:
    """The faithfulness on a sample of `data`, if there is any, and the overlap with `marks`, if there are any."""
    from protolens_jax.data.splits import stratified_sample
    from protolens_jax.evaluate.faithfulness import faithfulness, overlap
    from protolens_jax.inference.predictors import predictor_of
    from protolens_jax.runtime.targets import Rating

    metrics = {}
    predictor = predictor_of(model)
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


def show_metrics(
    metrics: Mapping[str, Any], title: str, confusions: Sequence[Confusion], *, as_json: bool, out: Path | None
) -> None:
    from protolens_jax.cli import outputs
    from protolens_jax.report.metrics_text import metrics_text

    with outputs.output(out) as file:
        print(json.dumps(metrics, indent=1) if as_json else metrics_text(metrics, title, confusions), file=file)


def score_table(arguments: argparse.Namespace, model: Model) -> tuple[dict[str, Any], ScoredExamples]:
    """The model's metrics on the rows of the table that are new to it. The others are counted under `trained_on`."""
    import numpy as np

    from protolens_jax.cli import inputs
    from protolens_jax.evaluate.metrics import metrics_of
    from protolens_jax.evaluate.reporting import ScoredExamples
    from protolens_jax.inference.predictors import predictor_of

    data = inputs.read_examples(arguments.data, arguments, model)
    marks = read_marks(arguments, model)
    predictor = predictor_of(model)
    logits = np.concatenate([predictor.logits(texts) for texts in inputs.in_chunks(data.texts, len(data), model, str)])
    wants_faithfulness = arguments.faithfulness or arguments.lime
    further = further_metrics(arguments, model, data if wants_faithfulness else None, marks)
    seen = model.provenance.trained_on(data.texts)
    if seen.any():
        accuracy = float(model.targets.correct(logits[seen], data.labels[seen]).mean())
        further["trained_on"] = {"rows": int(seen.sum()), "accuracy": accuracy}
    new = ScoredExamples(predictor, data.take(np.flatnonzero(~seen)), logits[~seen])
    metrics = metrics_of(model, new.logits, new.examples) if len(new.logits) else {"rows": 0, "accuracy": None}
    return metrics | further, new


def add_evaluate(commands: Any) -> None:
    parser = add_command(
        commands,
        "eval",
        evaluate,
        "Score a model on a labelled table.",
        [
            "eval model test.csv",
            "eval model test.csv --json --report report.html",
            "eval model test.csv --faithfulness --rationales marked.csv",
        ],
    )
    add_model(parser)
    parser.add_argument("data", type=Path, help=f"a table with texts and labels: {INPUT}")
    parser.add_argument("--json", action="store_true", help="write JSON instead of a table")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML report")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the scores here instead of to stdout")
    add_columns(parser)
    add_faithfulness(parser)


def evaluate(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.report.html import source_of
    from protolens_jax.storage.models import is_model

    if arguments.out and arguments.report and arguments.out.resolve() == arguments.report.resolve():
        raise ProtoLensError(f"--out and --report both name {arguments.out}. Give each a file of its own.")
    for out in (arguments.out, arguments.report):
        outputs.check_output(out, *filter(None, (arguments.data, arguments.rationales)))
    check_flags(arguments)
    model = inputs.open_model(arguments)
    metrics, review = score_table(arguments, model)
    as_json = arguments.json or (arguments.out is not None and arguments.out.suffix.lower() == ".json")
    show_metrics(metrics, "Scores", review.confusions(), as_json=as_json, out=arguments.out)
    if arguments.report:
        source = source_of(model, arguments.model, arguments.data, len(review.examples))
        cases = review.cases(masked=is_model(arguments.report.resolve().parent))
        write_text(arguments.report, review.page(source, cases, {"test": metrics} if metrics["rows"] else {}))
        say(f"Wrote {arguments.report}.")
