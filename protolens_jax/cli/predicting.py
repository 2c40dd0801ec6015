"""`protolens predict`."""

import argparse
from pathlib import Path
from typing import Any

from protolens_jax.cli.flags import INPUT, add_columns, add_command, add_model, add_table_target
from protolens_jax.cli.shell import say
from protolens_jax.runtime.errors import ProtoLensError, listing, notify

_MOST_REASONS = 20
"""Each reason adds three columns or more, so their number is limited."""


def add_predict(commands: Any) -> None:
    parser = add_command(
        commands,
        "predict",
        predict,
        "Add a predicted label and probabilities to each row.",
        [
            "predict model new.csv > predictions.csv",
            "predict model new.xlsx --out predictions.xlsx",
            "predict model new.csv --review --accuracy 0.98 --reasons 2",
        ],
    )
    add_model(parser)
    parser.add_argument("data", type=Path, help=f"a table with texts: {INPUT}")
    add_table_target(parser)
    parser.add_argument(
        "--verbatim", action="store_true", help="in CSV and TSV, put no ' before text that looks like a formula"
    )
    parser.add_argument("--review", action="store_true", help="add confidence, familiarity and needs_review")
    parser.add_argument(
        "--accuracy", type=float, metavar="SHARE", help="--review, so that the other rows reach this, such as 0.98"
    )
    parser.add_argument("--reasons", type=int, default=0, metavar="N", help="add the N strongest reasons")
    add_columns(parser)


def predict(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.writing import check_fits, ending_of
    from protolens_jax.inference.predictors import explainer_of, predictor_of
    from protolens_jax.report.tables import PredictionColumns

    outputs.check_output(arguments.out, arguments.data)
    if not 0 <= arguments.reasons <= _MOST_REASONS:
        raise ProtoLensError(
            f"--reasons must be from 0 to {_MOST_REASONS}, not {arguments.reasons}. For all, use explain."
        )
    model = inputs.open_model(arguments)
    table = inputs.open_table(arguments.data, arguments, inputs.data_config(model))
    added = PredictionColumns(
        explainer_of(predictor_of(model)),
        arguments.out,
        reasons=arguments.reasons,
        review=arguments.review,
        accuracy=arguments.accuracy,
    )
    if taken := [name for name in added.types if name in table.names]:
        raise ProtoLensError(f"{table.path} already has the columns {listing(taken)}. Rename or remove them first.")
    notify([model.caveat] if arguments.reasons and model.caveat else [])
    names, total = [*table.names, *added.types], table.check()
    if arguments.out is not None:
        check_fits(arguments.out, names, ((record.number, record.cells) for record in table.records(notices=False)))
    chunks = map(added.rows, inputs.in_chunks(table.records(notices=False), total, model, lambda record: record.text))
    types = table.types() if arguments.out and ending_of(arguments.out) == ".parquet" else [None] * len(table.names)
    outputs.write_rows(arguments.out, names, chunks, types=[*types, *added.types.values()], verbatim=arguments.verbatim)
    if arguments.out is not None:
        say(f"Wrote {total:,} rows to {arguments.out}.")
