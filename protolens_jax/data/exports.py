"""What labelling tools really write: doccano, Label Studio and Prodigy."""

import collections
import contextlib
import json
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from protolens_jax.data.source import RawTable, Row
from protolens_jax.runtime.inputs import is_blank

_OF_ONE_ANNOTATION = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time", "Comments"}
"""Columns that differ between the annotations of one task, and are no answers."""
_DOCCANO_COLUMNS = {"id", "label", "Comments"}


def is_label_studio_task(record: Mapping[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def chosen_labels(cell: Any) -> list[Any] | None:
    """The labels in one of Label Studio's answers, as an object or as its JSON. None for any other cell."""
    if isinstance(cell, str) and cell.startswith(("{", "[{")):
        with contextlib.suppress(ValueError):
            cell = json.loads(cell)
    if isinstance(cell, list) and len(cell) == 1:
        cell = cell[0]
    if not isinstance(cell, dict):
        return None
    if isinstance(cell.get("taxonomy"), list):
        return [" > ".join(map(str, path)) for path in cell["taxonomy"]]
    for kind in ("rating", "number"):
        if isinstance(cell.get(kind), int | float):
            return [cell[kind]]
    return cell["choices"] if isinstance(cell.get("choices"), list) else None


def _as_a_cell(labels: Sequence[Any]) -> Any:
    """Write labels as Label Studio's own CSV does, where a single one stands bare."""
    return labels[0] if len(labels) == 1 else {"choices": sorted(labels, key=str)}


def _in_one_form(cell: Any) -> Any:
    labels = chosen_labels(cell)
    return cell if labels is None else _as_a_cell(labels)


def _comparable(answer: Any) -> str:
    """Write an answer so that the order of its labels makes no difference."""
    return repr(sorted(answer, key=str) if isinstance(answer, list) else answer)


def _majority(answers: Iterable[Any]) -> Any:
    """Give the commonest answer that is not blank. A tie gives none."""
    given = [answer for answer in answers if not is_blank(answer) and answer != []]
    keys = list(map(_comparable, given))
    commonest = statistics.multimode(keys)
    return given[keys.index(commonest[0])] if len(commonest) == 1 else None


def label_studio_answers(task: Mapping[str, Any]) -> dict[str, Any]:
    """The answer to each question of a task. An annotation that is marked as ground truth wins, then the majority."""
    kept = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
    votes = collections.defaultdict(list)
    for annotation in [one for one in kept if one.get("ground_truth")] or kept:
        for result in annotation.get("result", ()):
            labels = chosen_labels(result.get("value"))
            if labels is not None:
                votes[result.get("from_name", "label")].append(_as_a_cell(labels))
    return {question: _majority(answers) for question, answers in votes.items()}


def _merge_by_majority(grid: RawTable, names: list[str], text_columns: Sequence[int]) -> RawTable:
    """One row for each task, from a row for each annotation. The rows of one task have the same id and text."""
    tasks = collections.defaultdict[Any, list[Row]](list)
    id_column = names.index("id")
    for row in grid.rows():
        task = tuple(str(row.cell(at)) for at in (id_column, *text_columns))
        tasks[row.number if is_blank(row.cell(id_column)) else task].append(row)

    def answer(rows: list[Row], at: int) -> Any:
        cells = [row.cell(at) for row in rows]
        if names[at] in _OF_ONE_ANNOTATION:
            return cells[0]
        return _majority(map(_in_one_form, cells))

    merged = []
    for rows in tasks.values():
        answers = [answer(rows, at) for at in range(len(names))]
        merged.append(Row(rows[0].number, answers))
    notices = list(grid.notices)
    if any(len(rows) > 1 for rows in tasks.values()):
        notices.append(
            f"each of the {len(merged):,} tasks takes the majority of its annotations, and a tie gives no label."
        )
    return grid._replace(rows=lambda: iter(merged), notices=notices)


def _is_doccano(grid: RawTable, names: list[str]) -> bool:
    """Only its `Comments` tell doccano's JSON Lines from an ordinary table with ids and lists of labels."""
    first = next(grid.rows(), None)
    if first is None or not _DOCCANO_COLUMNS.issubset(names):
        return False
    return all(isinstance(first.cell(names.index(name)), list) for name in ("label", "Comments"))


def join_annotators(tables: Sequence[RawTable]) -> RawTable | None:
    """Join the tables in doccano's zip file, which has one for each annotator. Give None for any other tables."""
    if not tables or not all(_DOCCANO_COLUMNS.issubset(table.names) for table in tables):
        return None
    names = list(dict.fromkeys(name for table in tables for name in table.names))

    def rows() -> Iterator[Row]:
        before = 0
        for table in tables:
            last = 0
            for last, cells, _ in table.rows():
                by_name = dict(zip(table.names, cells, strict=False))
                yield Row(before + last, [*map(by_name.get, names), *cells[len(table.names) :]])
            before += last

    return RawTable(names, rows, tool="doccano")


def _is_prodigy(grid: RawTable, names: list[str]) -> bool:
    if "answer" not in names or not ("label" in names or "accept" in names):
        return False
    answers = (row.cell(names.index("answer")) for row in grid.rows())
    return all(is_blank(answer) or answer in ("accept", "reject", "ignore") for answer in answers)


def as_annotated(grid: RawTable, text_columns: Sequence[int]) -> RawTable:
    """Keep one row for each annotated text, and note which labelling tool wrote the table, if one did."""
    names = list(map(str, grid.names))
    if grid.tool == "doccano" or _is_doccano(grid, names):
        return _merge_by_majority(grid, names, text_columns)._replace(tool="doccano")
    if {"id", "annotation_id"} <= set(names):
        return _merge_by_majority(grid, names, text_columns)
    return grid._replace(tool="prodigy") if _is_prodigy(grid, names) else grid
