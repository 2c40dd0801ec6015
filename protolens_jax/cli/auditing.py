"""`protolens audit`: which labels to correct."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path
from typing import Any

from protolens_jax.cli.flags import (
    INPUT,
    add_command,
    add_table_target,
)
from protolens_jax.cli.shell import say
from protolens_jax.cli.training import add_training_options, configure_training, open_labelled


def add_audit(commands: Any) -> None:
    parser = add_command(
        commands,
        "audit",
        audit,
        "Rank the rows whose label is probably wrong.",
        ["audit reviews.csv --out doubtful.csv"],
    )
    parser.add_argument("data", type=Path, help=f"a table with texts and labels: {INPUT}")
    add_table_target(parser)
    add_training_options(parser)


def audit(arguments: argparse.Namespace) -> None:
    import pyarrow

    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.splits import row_numbers
    from protolens_jax.data.writing import check_fits
    from protolens_jax.report.tables import label_cell
    from protolens_jax.runtime.display import are_the_same_labels
    from protolens_jax.training.auditing import SuspectLabel, suspect_labels

    extensions = inputs.read_extensions(arguments)
    recipe, config = configure_training(arguments, extensions)
    out = arguments.out
    outputs.check_output(out, arguments.data)
    (texts, labels), read = open_labelled(arguments, config)
    if out is not None:
        check_fits(out, SuspectLabel._fields, ((number, [text]) for number, text in enumerate(texts, 2)))
    numbers = row_numbers(texts).tolist()
    doubts = suspect_labels(recipe, config.updated(read), texts, labels, verbose=True, extensions=extensions)
    cell = functools.partial(label_cell, model_data=config.data, out=out)
    rows = [
        [numbers[doubt.row], cell(doubt.label), cell(doubt.suggested), round(doubt.score, 8), doubt.text, doubt.reasons]
        for doubt in doubts
    ]
    # The row's number, the two labels and the score keep their types. The last two columns are text.
    types = [pyarrow.array([row[at] for row in rows]).type for at in range(4)]
    outputs.write_rows(out, SuspectLabel._fields, [rows], types=[*types, None, None])
    disputed = sum(not are_the_same_labels(doubt.label, doubt.suggested) for doubt in doubts)
    say(f"The models disagree with {disputed:,} of the {len(doubts):,} labels. The most doubtful rows come first.")
