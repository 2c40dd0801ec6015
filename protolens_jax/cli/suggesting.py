"""`protolens suggest`: which rows to label next."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from protolens_jax.cli.flags import (
    INPUT,
    add_columns,
    add_command,
    add_model,
    add_table_target,
)
from protolens_jax.cli.shell import say


def add_suggest(commands: Any) -> None:
    parser = add_command(
        commands,
        "suggest",
        suggest,
        "Pick the rows that are most worth labelling next.",
        ["suggest model more.csv -n 20 --out next.xlsx"],
    )
    add_model(parser)
    parser.add_argument("data", type=Path, help=f"a table with texts: {INPUT}")
    parser.add_argument("-n", type=int, default=20, help="how many (default: 20)")
    add_table_target(parser)
    add_columns(parser)


def suggest(arguments: argparse.Namespace) -> None:
    """Write the rows to label next, with their other columns and an empty `label` column for the user to fill."""
    import pyarrow

    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.column_types import column_types
    from protolens_jax.data.splits import row_numbers
    from protolens_jax.data.writing import check_fits
    from protolens_jax.inference.predictors import predictor_of
    from protolens_jax.report.tables import label_cell
    from protolens_jax.training.suggesting import suggestions

    out = arguments.out
    ours = ["row", "text", "label", "suggested", "why"]
    outputs.check_output(out, arguments.data)
    model = inputs.open_model(arguments)
    table = inputs.open_table(arguments.data, arguments, inputs.data_config(model))
    texts = table.texts()
    others = [at for at in range(len(table.names)) if at not in table.text_columns]
    given_names = [table.names[at] or f"column_{at + 1}" for at in others]
    names = [*ours, *outputs.distinct_names(given_names, ours)]
    if out is not None:
        check_fits(out, names, ((record.number, record.cells) for record in table.records(notices=False)))
    numbers = row_numbers(texts).tolist()
    found = suggestions(predictor_of(model, cached=True), texts, arguments.n, progress=True)
    chosen = {numbers[one.row]: one for one in found}
    cells = {record.number: record.cells for record in table.records(notices=False) if record.number in chosen}
    rows = [
        [number, one.text, None, label_cell(one.suggested, inputs.data_config(model), out), one.why]
        + [cells[number][at] for at in others]
        for number, one in chosen.items()
    ]
    kept_types = column_types((row[len(ours) :] for row in rows), len(others))
    outputs.write_rows(out, names, [rows], types=[pyarrow.int64(), None, None, None, None, *kept_types])
    say(f"Fill in the column `label`. Then train on {out or 'this table'} together with all that you labelled before.")
