"""`protolens summary`."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import INPUT, add_columns, add_command, add_model
from protolens_jax.cli.shell import say
from protolens_jax.config import DataConfig
from protolens_jax.data.files import write_text
from protolens_jax.runtime.errors import ProtoLensError

if TYPE_CHECKING:
    from protolens_jax.data.tables import Table

_ENDINGS = (".html", ".htm", ".xlsx", ".csv")


def _group_column(table: Table, by: str) -> tuple[int, str | None]:
    """The column that `--by` names. Where none has a period's name, that period of the one column of dates."""
    from protolens_jax.data.header import ColumnRequest
    from protolens_jax.summary.groups import PERIODS, are_dates

    if by.lower() not in PERIODS or by.lower() in map(str.lower, table.names):
        return table.columns(ColumnRequest("by", by))[0], None
    first = [record.cells for record in itertools.islice(table.records(notices=False), 50)]
    dated = [at for at in range(len(table.names)) if are_dates([cells[at] for cells in first])]
    if len(dated) != 1:
        raise ProtoLensError(
            f"{table.path} has no column {by!r}, and {len(dated)} columns of dates. "
            f"Name one, as in --by date --period {by.lower()}."
        )
    return dated[0], by.lower()


def add_summarise(commands: Any) -> None:
    parser = add_command(
        commands,
        "summary",
        summarise,
        "Say what many texts are about, and what changed.",
        [
            "summary reviews.csv --by month --out summary.html",
            "summary reviews.csv --subjects subjects.csv --out summary.xlsx",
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
    if arguments.data.is_dir() and is_model(arguments.data):
        raise ProtoLensError(f"{arguments.data} is a model. Name a table of texts after it.")
    subjects = read_subjects(arguments.subjects) if arguments.subjects else None
    model = inputs.open_model(arguments) if arguments.model else None
    table = inputs.open_table(arguments.data, arguments, inputs.data_config(model) if model else DataConfig())
    column, period = _group_column(table, arguments.by) if arguments.by else (None, None)
    table.check()
    texts, by = TextSpool(), []
    for record in table.distinct_records():
        texts.append(record.text, record.number)
        by += [] if column is None else [record.cells[column]]
    groups = read_groups(None if column is None else by, len(texts), arguments.period or period, texts.rows)
    if column is not None:
        say(f"The column {table.names[column]!r} is read as {groups.reading}: {len(groups.names):,} in all.")
    predictor = None if model is None else predictor_of(model, cached=True)
    summary = Summary(predictor, texts, groups, subjects, progress=True, rows=texts.rows)
    if ending in (".html", ".htm"):
        source = PageSource(
            arguments.model.resolve().name if model else "", "", arguments.data.resolve().name, len(texts)
        )
        write_text(out, summary_page(summary, source))
    elif out:
        write_summary_tables(summary, out)
    print(summary_text(summary))
    if out:
        say(f"\nWrote {', '.join(map(str, written))}.")
