"""A `Summary` as a page, a workbook or CSV files."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from protolens_jax.data.files import all_or_none, atomically
from protolens_jax.data.writing import XLSX_ROWS, write_table, write_workbook
from protolens_jax.report.html import PageSource, render
from protolens_jax.runtime.errors import one_line
from protolens_jax.text.details import masked_in_place

_TEXT_CHARACTERS = 3_000_000
"""The page holds at most this much text, so that it can be mailed and opens quickly."""
_BESIDE_A_TEXT = 100
"""About what a text's clauses add to the page, in characters."""
_PLOTS = 6
"""This many themes get a chart of their share in each group."""
_SIDE_BY_SIDE = 3
"""Where a model has more classes than this, they are topics, and each lists its own subjects."""


def _shown_rows(summary: Any) -> np.ndarray:
    """As many texts as fit, taken from each subject, label and group in turn."""
    found = summary.mentions
    cells = np.ravel_multi_index(
        (found.subjects, found.labels, summary.groups.numbers[found.rows]), summary.counts.shape
    )
    order = np.lexsort((-found.strengths, cells))
    order = order[np.argsort(np.arange(len(order)) - np.searchsorted(cells[order], cells[order]), kind="stable")]
    rows = found.rows[order]
    rows = rows[np.sort(np.unique(rows, return_index=True)[1])][: _TEXT_CHARACTERS // _BESIDE_A_TEXT]
    sizes = np.cumsum([len(summary.texts[row]) + _BESIDE_A_TEXT for row in rows.tolist()])
    return np.sort(rows[: max(np.searchsorted(sizes, _TEXT_CHARACTERS), 1)])


def _texts_and_clauses(summary: Any) -> tuple[list[list[Any]], list[list[int]]]:
    """Each text's row number, group and masked words. Each clause's text, subject, label, start and end."""
    rows, found, texts, clauses = _shown_rows(summary), summary.mentions, [], []
    for place, (row, details) in enumerate(zip(rows.tolist(), summary.masked.details(rows.tolist()), strict=True)):
        own = found.take(np.arange(*np.searchsorted(found.rows, [row, row + 1])))
        spans = np.column_stack([own.starts, own.ends])
        text, moved = masked_in_place(summary.texts[row], details, spans)
        texts.append(
            [int(summary.row_numbers[row]), int(summary.groups.numbers[row]), text.encode("utf-8", "replace").decode()]
        )
        columns = zip(
            own.strengths.tolist(), own.subjects.tolist(), own.labels.tolist(), moved(spans).tolist(), strict=True
        )
        clauses += [(-strength, [place, subject, label, *span]) for strength, subject, label, span in columns]
    return texts, [clause for _, clause in sorted(clauses)]


def summary_page(summary: Any, source: PageSource) -> str:
    n_classes, groups = len(summary.classes), summary.compared

    def placed(row: dict[str, Any]) -> dict[str, Any]:
        return row | dict(zip(("place", "side"), divmod(row["theme"], n_classes), strict=True))

    themes = [placed(theme) for theme in summary.overall.to_dict("records") if theme["texts"]]
    of_subject = collections.defaultdict[int, dict[int, Any]](dict)
    for theme in themes:
        of_subject[theme["place"]][theme["side"]] = theme
    totals = summary.subject_counts.sum(axis=1)
    subjects = [
        {"place": at, "name": summary.names[at], "texts": totals[at], "themes": of_subject[at]}
        for at in [*summary.order.tolist(), len(summary.order)]
    ]
    significant = list(map(placed, summary.changes[summary.changes.significant].to_dict("records")))
    plots = [
        theme
        | {
            "shares": (summary.counts[theme["place"], theme["side"]] / summary.sizes)[: len(groups)].tolist(),
            "significant": [change["group"] for change in significant if change["theme"] == theme["theme"]],
        }
        for theme in map(placed, summary.changes.drop_duplicates("theme").head(_PLOTS).to_dict("records"))
    ]
    texts, clauses = _texts_and_clauses(summary)
    cells = np.argwhere(summary.counts)
    data = {
        "texts": texts,
        "clauses": clauses,
        "counts": np.column_stack([cells, summary.counts[tuple(cells.T)]]).tolist(),
        "subjectCounts": summary.subject_counts.tolist(),
        "subjects": [one_line(name, 120) for name in summary.names],
        "labels": [*map(one_line, summary.classes), "no clear label"],
        "groups": list(map(one_line, summary.groups.names)),
    }
    # Complaints stand beside praise and requests, and what is neutral comes last.
    sides = sorted(range(n_classes), key=lambda side: summary.classes[side] == "neutral")
    side_by_side = n_classes <= _SIDE_BY_SIDE or not summary.has_model
    return render(
        "summary.html", "page.js", "summary.js", summary=summary, source=source, subjects=subjects, themes=themes,
        sides=sides if side_by_side else [], significant=significant, groups=groups, plots=plots, data=data,
        largest=max((theme["share"] for theme in themes if theme["place"] < len(summary.order)), default=1),
        top=max((max(plot["shares"]) for plot in plots), default=0) or 1, emerging=summary.emerging.to_dict("records"),
    )  # fmt: skip


# The same as tables.

SUMMARY_TABLES = ("subjects", "themes", "changes", "emerging", "rows")


def summary_file(out: Path, table: str) -> Path:
    return out if table == "themes" else out.with_name(f"{out.stem}-{table}{out.suffix}")


def _chunks_of(table: pd.DataFrame) -> Iterator[list[list[Any]]]:
    for start in range(0, len(table), 10_000):
        part = table.iloc[start : start + 10_000].astype(object)
        yield part.where(part.notna(), None).to_numpy().tolist()


def write_summary_tables(summary: Any, out: Path) -> None:
    tables = {name: getattr(summary, name) for name in SUMMARY_TABLES}
    if out.suffix.lower() == ".csv":
        with all_or_none([summary_file(out, name) for name in tables]) as drafts:
            for draft, table in zip(drafts, tables.values(), strict=True):
                write_table(draft, list(table), _chunks_of(table), types=[], verbatim=False)
        return
    rows = tables.pop("rows")
    for part, start in enumerate(range(0, len(rows), XLSX_ROWS), 1):
        tables["rows" + f" {part}" * (part > 1)] = rows.iloc[start : start + XLSX_ROWS]
    with atomically(out) as draft:
        write_workbook(draft, {name: (list(table), _chunks_of(table)) for name, table in tables.items()})
