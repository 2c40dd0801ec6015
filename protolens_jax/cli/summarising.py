"""`protolens summary`."""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from protolens_jax.cli.inputs import data_config, open_model, open_table
from protolens_jax.cli.outputs import check_output, write_rows
from protolens_jax.cli.shell import say
from protolens_jax.config import DataConfig
from protolens_jax.data.header import Wanted
from protolens_jax.data.spool import TextSpool
from protolens_jax.data.tables import Table
from protolens_jax.data.writing import XLSX_ROWS, write_workbook
from protolens_jax.files import all_or_none, atomically, write_text
from protolens_jax.predicting import predictor_of
from protolens_jax.report.html import Source
from protolens_jax.report.summary_page import summary_page
from protolens_jax.report.terminal import summary_text
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.storage import is_model
from protolens_jax.summary.groups import PERIODS, are_dates, read_groups
from protolens_jax.summary.subjects import read_subjects
from protolens_jax.summary.summary import Summary

_ENDINGS = (".html", ".htm", ".xlsx", ".csv")
_TABLES = ("subjects", "themes", "changes", "emerging", "rows")


def _beside(out: Path, table: str) -> Path:
    return out if table == "themes" else out.with_name(f"{out.stem}-{table}{out.suffix}")


def _group_column(table: Table, by: str) -> tuple[int, str | None]:
    """The column that `--by` names. Where none has a period's name, that period of the one column of dates."""
    if by.lower() not in PERIODS or by.lower() in map(str.lower, table.names):
        return table.columns(Wanted("by", by))[0], None
    first = [record.cells for record in itertools.islice(table.records(notices=False), 50)]
    dated = [at for at in range(len(table.names)) if are_dates([cells[at] for cells in first])]
    if len(dated) != 1:
        raise ProtoLensError(
            f"{table.path} has no column {by!r}, and {len(dated)} columns of dates. "
            f"Name one, as in --by date --period {by.lower()}."
        )
    return dated[0], by.lower()


def _cells(table: pd.DataFrame) -> Iterator[list[list[Any]]]:
    for start in range(0, len(table), 10_000):
        part = table.iloc[start : start + 10_000].astype(object)
        yield part.where(part.notna(), None).to_numpy().tolist()


def _write_tables(summary: Summary, out: Path) -> None:
    tables = {name: getattr(summary, name) for name in _TABLES}
    if out.suffix.lower() == ".csv":
        with all_or_none([_beside(out, name) for name in tables]) as drafts:
            for draft, table in zip(drafts, tables.values(), strict=True):
                write_rows(draft, list(table), _cells(table), types=[])
        return
    rows = tables.pop("rows")
    for part, start in enumerate(range(0, len(rows), XLSX_ROWS), 1):
        tables["rows" + f" {part}" * (part > 1)] = rows.iloc[start : start + XLSX_ROWS]
    with atomically(out) as draft:
        write_workbook(draft, {name: (list(table), _cells(table)) for name, table in tables.items()})


def summarise(arguments: argparse.Namespace) -> None:
    out, ending = arguments.out, arguments.out and arguments.out.suffix.lower()
    if out and ending not in _ENDINGS:
        raise ProtoLensError(f"Cannot tell what to write to {out}. End its name in one of {', '.join(_ENDINGS)}.")
    written = [_beside(out, name) for name in _TABLES] if ending == ".csv" else [out]
    for path in written:
        check_output(path, arguments.data)
        if arguments.subjects:
            check_output(path, arguments.subjects)
    if arguments.data.is_dir() and is_model(arguments.data):
        raise ProtoLensError(f"{arguments.data} is a model. Name a table of texts after it.")
    subjects = read_subjects(arguments.subjects) if arguments.subjects else None
    model = open_model(arguments) if arguments.model else None
    table = open_table(arguments.data, arguments, data_config(model) if model else DataConfig())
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
        source = Source(arguments.model.resolve().name if model else "", "", arguments.data.resolve().name, len(texts))
        write_text(out, summary_page(summary, source))
    elif out:
        _write_tables(summary, out)
    print(summary_text(summary))
    if out:
        say(f"\nWrote {', '.join(map(str, written))}.")
