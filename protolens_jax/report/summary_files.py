"""A `Summary` as a workbook, or as CSV files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from protolens_jax.data.files import all_or_none, atomically
from protolens_jax.data.writing import XLSX_ROWS, write_table, write_workbook


def summary_tables(*, has_model: bool) -> list[str]:
    """Name the tables that are written, in the order of a workbook's sheets."""
    totals = ["totals"] if has_model else []
    return ["key_points", *totals, "subjects", "themes", "changes", "emerging", "key_point_rows", "rows"]


def summary_file(out: Path, table: str) -> Path:
    return out if table == "themes" else out.with_name(f"{out.stem}-{table}{out.suffix}")


def _chunks_of(table: pd.DataFrame) -> Iterator[list[list[Any]]]:
    for start in range(0, len(table), 10_000):
        part = table.iloc[start : start + 10_000].astype(object)
        yield part.where(part.notna(), None).to_numpy().tolist()


def write_summary_tables(summary: Any, out: Path) -> None:
    tables = {name: getattr(summary, name) for name in summary_tables(has_model=summary.has_model)}
    if out.suffix.lower() == ".csv":
        with all_or_none([summary_file(out, name) for name in tables]) as drafts:
            for draft, table in zip(drafts, tables.values(), strict=True):
                write_table(draft, list(table), _chunks_of(table), types=[], verbatim=False)
        return
    sheets: dict[str | None, Any] = {}
    for name, table in tables.items():
        for part, start in enumerate(range(0, max(len(table), 1), XLSX_ROWS), 1):
            title = name if part == 1 else f"{name} {part}"
            sheets[title] = (list(table), _chunks_of(table.iloc[start : start + XLSX_ROWS]))
    with atomically(out) as draft:
        write_workbook(draft, sheets)
