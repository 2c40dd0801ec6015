"""`protolens summary`."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import INPUT, add_columns, add_command, add_model
from protolens_jax.cli.shell import say
from protolens_jax.config import DataConfig
from protolens_jax.data.files import write_text
from protolens_jax.runtime.errors import ProtoLensError, listing

if TYPE_CHECKING:
    from protolens_jax.data.tables import Table

_ENDINGS = (".html", ".htm", ".xlsx", ".csv")
_CELLS_JUDGED = 50
"""This many cells of a column show whether it holds dates."""


def _first_filled_cells(table: Table) -> list[list[Any]]:
    """Take some cells of each column that are not blank, however far down they start."""
    from protolens_jax.runtime.inputs import is_blank

    columns: list[list[Any]] = [[] for _ in table.names]
    for record in table.records(notices=False):
        for column, cell in zip(columns, record.cells, strict=True):
            if len(column) < _CELLS_JUDGED and not is_blank(cell):
                column.append(cell)
        if all(len(column) == _CELLS_JUDGED for column in columns):
            break
    return columns


def _date_column(table: Table, period: str) -> int:
    """Find the table's one column of dates."""
    from protolens_jax.summary.dates import are_dates, distinct_cells, numbers_as_dates

    columns = {at: cells for at, cells in enumerate(_first_filled_cells(table)) if at not in table.text_columns}
    dated = [at for at, cells in columns.items() if are_dates(cells)]
    if len(dated) == 1:
        return dated[0]
    names = [table.names[at] for at in dated]
    problem = f"{len(dated)} columns of dates ({listing(names)})" if dated else "no column that plainly holds dates"
    message = f"{table.path} has no column {period!r}, and {problem}."
    for at, cells in () if dated else columns.items():
        if as_dates := numbers_as_dates(distinct_cells(cells)):
            message += f" The numbers in {table.names[at]!r} could be {as_dates.how}."
            names.append(table.names[at])
    example = shlex.quote(names[0]) if names else "COLUMN"
    raise ProtoLensError(f"{message} Name one, as in --by {example} --period {period}.")


def _group_column(table: Table, by: str) -> tuple[int, str | None]:
    """The column that `--by` names. Where none has a period's name, that period of the one column of dates."""
    from protolens_jax.data.header import ColumnRequest
    from protolens_jax.summary.groups import PERIODS

    if by.lower() not in PERIODS or by.lower() in map(str.lower, table.names):
        return table.columns(ColumnRequest("by", by))[0], None
    return _date_column(table, by.lower()), by.lower()


def add_summarise(commands: Any) -> None:
    parser = add_command(
        commands,
        "summary",
        summarise,
        "Say what many texts are about, and what changed.",
        [
            "summary reviews.csv --by month --out summary.html",
            "summary reviews.csv --subjects subjects.csv --out summary.xlsx",
            "summary survey.csv --text-column downsides --asked-for complaints",
            "summary model new.csv --by shop --out summary.html",
        ],
    )
    add_model(parser, optional=True)
    parser.add_argument("data", type=Path, help=f"a table with texts: {INPUT}")
    parser.add_argument("--subjects", type=Path, metavar="FILE", help="a table with `subject` and `words`")
    parser.add_argument(
        "--by", metavar="COLUMN", help="of groups or dates; or a period, if there is one column of dates"
    )
    parser.add_argument(
        "--period", choices=["day", "week", "month", "quarter", "year"], help="default: by the dates' range"
    )
    parser.add_argument(
        "--date-order", choices=["dmy", "mdy", "ymd"], help="of the numbers in dates such as 03/04/24, if it is unclear"
    )
    parser.add_argument(
        "--asked-for",
        choices=["complaints", "praise"],
        type=str.lower,
        help='what the question asked for, which gives answers such as "Management" and "Nothing" their mood',
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="an .html, .xlsx or .csv file")
    add_columns(parser)


def summarise(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.splits import TextSpool
    from protolens_jax.inference.predictors import predictor_of
    from protolens_jax.report.html import PageSource
    from protolens_jax.report.summary_page import SUMMARY_TABLES, summary_file, summary_page, write_summary_tables
    from protolens_jax.report.terminal import summary_text
    from protolens_jax.storage.models import is_model
    from protolens_jax.summary.groups import read_groups
    from protolens_jax.summary.subjects import read_subjects
    from protolens_jax.summary.summary import Summary

    out, ending = arguments.out, arguments.out and arguments.out.suffix.lower()
    if out and ending not in _ENDINGS:
        raise ProtoLensError(f"Cannot tell what to write to {out}. End its name in one of {', '.join(_ENDINGS)}.")
    written = [summary_file(out, name) for name in SUMMARY_TABLES] if ending == ".csv" else [out]
    for path in written:
        outputs.check_output(path, arguments.data)
        if arguments.subjects:
            outputs.check_output(path, arguments.subjects)
    if arguments.date_order and not arguments.by:
        raise ProtoLensError("--date-order needs a column of dates. Name it with --by.")
    if arguments.asked_for and arguments.model:
        raise ProtoLensError("--asked-for is for a summary with no model. A model gives its own labels.")
    if arguments.data.is_dir() and is_model(arguments.data):
        raise ProtoLensError(f"{arguments.data} is a model. Name a table of texts after it.")
    subjects = read_subjects(arguments.subjects, arguments.encoding or "utf-8") if arguments.subjects else None
    model = inputs.open_model(arguments) if arguments.model else None
    table = inputs.open_table(arguments.data, arguments, inputs.data_config(model) if model else DataConfig())
    column, period = _group_column(table, arguments.by) if arguments.by else (None, None)
    period = arguments.period or period
    texts, by = TextSpool(), []
    for record in table.distinct_records():
        texts.append(record.text, record.number)
        by += [] if column is None else [record.cells[column]]
    groups = read_groups(None if column is None else by, len(texts), period, texts.rows, arguments.date_order)
    if column is not None:
        reading = f"The column {table.names[column]!r} is read as {groups.reading}: {len(groups.names):,} in all."
        say(reading + groups.advice)
    predictor = None if model is None else predictor_of(model, cached=True)
    summary = Summary(predictor, texts, groups, subjects, progress=True, asked_for=arguments.asked_for, rows=texts.rows)
    if ending in (".html", ".htm"):
        source = PageSource(
            arguments.model.resolve().name if model else "", "", arguments.data.resolve().name, len(summary.texts)
        )
        write_text(out, summary_page(summary, source))
    elif out:
        write_summary_tables(summary, out)
    print(summary_text(summary))
    if out:
        say(f"\nWrote {', '.join(map(str, written))}.")
