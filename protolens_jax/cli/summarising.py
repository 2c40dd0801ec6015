"""`protolens summary`."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import INPUT, add_columns, add_command, add_model
from protolens_jax.cli.shell import say
from protolens_jax.config.settings import DataConfig
from protolens_jax.data.files import write_text
from protolens_jax.runtime.errors import ProtoLensError, listing

if TYPE_CHECKING:
    import numpy as np

    from protolens_jax.data.spool import TextSpool
    from protolens_jax.data.tables import Table
    from protolens_jax.summary.groups import Groups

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
    from protolens_jax.data.columns import ColumnRequest
    from protolens_jax.summary.groups import PERIODS

    if by.lower() not in PERIODS or by.lower() in map(str.lower, table.names):
        return table.columns(ColumnRequest("by", by))[0], None
    return _date_column(table, by.lower()), by.lower()


def add_summarise(commands: Any) -> None:
    parser = add_command(
        commands,
        "summary",
        summarise,
        "Say what to fix first in many texts, what people ask for, and what changed.",
        [
            "summary reviews.csv --stars rating --by month --out summary.html",
            "summary reviews.csv --subjects subjects.csv --out summary.xlsx",
            "summary survey.csv --text-column downsides --asked-for complaints",
            "summary model new.csv --by shop --out summary.html",
        ],
    )
    add_model(parser, optional=True)
    parser.add_argument("data", type=Path, help=f"a table with texts: {INPUT}")
    parser.add_argument(
        "--subjects", type=Path, metavar="FILE", help="a table with `subject`, and `words` or `examples`"
    )
    parser.add_argument("--stars", metavar="COLUMN", help="of ratings, to see what each key point costs")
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


def _stars_column(table: Table, name: str) -> int:
    from protolens_jax.data.columns import ColumnRequest

    column, *more = table.columns(ColumnRequest("stars", name))
    if more or column in table.text_columns:
        raise ProtoLensError("--stars must name one column, and another than that of the texts.")
    return column


def _check_arguments(arguments: argparse.Namespace) -> None:
    from protolens_jax.storage.models import is_model

    if arguments.date_order and not arguments.by:
        raise ProtoLensError("--date-order needs a column of dates. Name it with --by.")
    if arguments.asked_for and arguments.model:
        raise ProtoLensError("--asked-for is for a summary with no model. A model gives its own labels.")
    if arguments.data.is_dir() and is_model(arguments.data):
        raise ProtoLensError(f"{arguments.data} is a model. Name a table of texts after it.")


def _files_to_write(arguments: argparse.Namespace) -> list[Path]:
    """Name the files that `--out` stands for, and check that each may be written."""
    from protolens_jax.cli.outputs import check_output
    from protolens_jax.report.summary_files import summary_file, summary_tables

    out = arguments.out
    if out is None:
        return []
    if out.suffix.lower() not in _ENDINGS:
        raise ProtoLensError(f"Cannot tell what to write to {out}. End its name in one of {', '.join(_ENDINGS)}.")
    paths = [out]
    if out.suffix.lower() == ".csv":
        paths = [summary_file(out, name) for name in summary_tables(has_model=bool(arguments.model))]
    for path in paths:
        for source in filter(None, [arguments.data, arguments.subjects]):
            check_output(path, source)
    return paths


def _read_rows(table: Table, arguments: argparse.Namespace) -> tuple[TextSpool, Groups, np.ndarray | None]:
    """Read the texts, their groups and any ratings."""
    from protolens_jax.data.spool import TextSpool
    from protolens_jax.summary.costs import read_ratings
    from protolens_jax.summary.groups import read_groups

    by_column, period = _group_column(table, arguments.by) if arguments.by else (None, None)
    stars_column = _stars_column(table, arguments.stars) if arguments.stars else None
    texts = TextSpool()
    by = []
    stars = []
    for record in table.distinct_records():
        texts.append(record.text, record.number)
        if by_column is not None:
            by.append(record.cells[by_column])
        if stars_column is not None:
            stars.append(table.label_in(record, stars_column))

    cells = None if by_column is None else by
    groups = read_groups(cells, len(texts), arguments.period or period, texts.rows, arguments.date_order)
    if by_column is not None:
        reading = f"The column {table.names[by_column]!r} is read as {groups.reading}: {len(groups.names):,} in all."
        say(reading + groups.advice)
    return texts, groups, None if stars_column is None else read_ratings(stars, len(texts))


def summarise(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs
    from protolens_jax.inference.predictors import predictor_of
    from protolens_jax.report.html import PageSource
    from protolens_jax.report.summary_files import write_summary_tables
    from protolens_jax.report.summary_page import summary_page
    from protolens_jax.report.summary_text import summary_text
    from protolens_jax.summary.subjects import read_subjects
    from protolens_jax.summary.summary import Summary

    written = _files_to_write(arguments)
    _check_arguments(arguments)
    subjects = read_subjects(arguments.subjects, arguments.encoding or "utf-8") if arguments.subjects else None
    model = inputs.open_model(arguments) if arguments.model else None
    table = inputs.open_table(arguments.data, arguments, inputs.data_config(model) if model else DataConfig())
    texts, groups, ratings = _read_rows(table, arguments)

    predictor = None if model is None else predictor_of(model, cached=True)
    summary = Summary(
        predictor, texts, groups, subjects, ratings, progress=True, asked_for=arguments.asked_for, rows=texts.rows
    )
    out = arguments.out
    if out and out.suffix.lower() in (".html", ".htm"):
        model_name = arguments.model.resolve().name if model else ""
        source = PageSource(model_name, "", arguments.data.resolve().name, len(summary.texts))
        write_text(out, summary_page(summary, source))
    elif out:
        write_summary_tables(summary, out)
    print(summary_text(summary))
    if out:
        say(f"\nWrote {', '.join(map(str, written))}.")
