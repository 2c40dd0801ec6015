"""What labelling and survey tools really write: doccano, Label Studio, Prodigy, Qualtrics and SurveyMonkey."""

import collections
import contextlib
import itertools
import json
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
    if numbers := [cell[kind] for kind in ("rating", "number") if isinstance(cell.get(kind), int | float)]:
        return numbers[:1]
    return cell["choices"] if isinstance(cell.get("choices"), list) else None


def _as_a_cell(labels: Sequence[Any]) -> Any:
    """Write labels as Label Studio's own CSV does, where a single one stands bare."""
    return labels[0] if len(labels) == 1 else {"choices": sorted(labels, key=str)}


def _majority(answers: Iterable[Any]) -> Any:
    """The commonest answer that is not blank. A tie gives none."""
    given = [answer for answer in answers if not is_blank(answer) and answer != []]
    keys = [repr(sorted(answer, key=str) if isinstance(answer, list) else answer) for answer in given]
    counts = collections.Counter(keys).most_common(2)
    if not counts or (len(counts) > 1 and counts[0][1] == counts[1][1]):
        return None
    return given[keys.index(counts[0][0])]


def label_studio_answers(task: Mapping[str, Any]) -> dict[str, Any]:
    """The answer to each question of a task. An annotation that is marked as ground truth wins, then the majority."""
    kept = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
    votes = collections.defaultdict(list)
    for annotation in [one for one in kept if one.get("ground_truth")] or kept:
        for result in annotation.get("result", ()):
            if (labels := chosen_labels(result.get("value"))) is not None:
                votes[result.get("from_name", "label")].append(_as_a_cell(labels))
    return {question: _majority(answers) for question, answers in votes.items()}


def _cell(row: Row, at: int) -> Any:
    return row.cells[at] if at < len(row.cells) else None


def _by_majority(grid: RawTable, names: list[str], text_columns: Sequence[int]) -> RawTable:
    """One row for each task, from a row for each annotation. The rows of one task have the same id and text."""
    tasks = collections.defaultdict[Any, list[Row]](list)
    id_column = names.index("id")
    for row in grid.rows():
        task = tuple(str(_cell(row, at)) for at in (id_column, *text_columns))
        tasks[row.number if is_blank(_cell(row, id_column)) else task].append(row)

    def answer(rows: list[Row], at: int) -> Any:
        cells = [_cell(row, at) for row in rows]
        if names[at] in _OF_ONE_ANNOTATION:
            return cells[0]
        return _majority(cell if (labels := chosen_labels(cell)) is None else _as_a_cell(labels) for cell in cells)

    merged = [Row(rows[0].number, [answer(rows, at) for at in range(len(names))]) for rows in tasks.values()]
    notices = [f"each of the {len(merged):,} tasks takes the majority of its annotations, and a tie gives no label."]
    repeated = any(len(rows) > 1 for rows in tasks.values())
    return grid._replace(rows=lambda: iter(merged), notices=[*grid.notices, *notices * repeated])


def _further_header_rows(names: list[str], rows: Sequence[Row]) -> int:
    """Count a survey's header rows after the first. Qualtrics has two more, and SurveyMonkey one."""
    for count, row in enumerate(rows, 1):
        if any(isinstance(cell, str) and cell.startswith(('{"ImportId":', "{'ImportId':")) for cell in row.cells):
            return count
    below = dict(zip(names, rows[0].cells, strict=False)) if rows else {}
    respondent = [cell for name, cell in below.items() if name.lower().replace("_", " ") == "respondent id"]
    return int(
        below.get("StartDate") == "Start Date"
        or below.get("ResponseId") == "Response ID"
        or "Open-Ended Response" in below.values()
        or any(map(is_blank, respondent))
    )


def without_survey_rows(grid: RawTable) -> RawTable:
    """Drop a survey's further header rows, and the previews by its own author."""
    names = list(map(str, grid.names))
    headers = _further_header_rows(names, list(itertools.islice(grid.rows(), 2)))
    marks = [at for at, name in enumerate(names) if name in ("Status", "DistributionChannel")]
    marks *= "ResponseId" in names or headers > 0

    def is_preview(row: Row) -> bool:
        return any(_cell(row, at) in ("Survey Preview", "Survey Test", "preview") for at in marks)

    def rows() -> Iterator[Row]:
        return itertools.filterfalse(is_preview, itertools.islice(grid.rows(), headers, None))

    notices = [f"skipped the survey's {headers} further header row(s)."] * bool(headers)
    if previews := sum(map(is_preview, grid.rows() if marks else ())):
        notices.append(f"skipped {previews:,} row(s) that are previews of the survey.")
    return grid._replace(rows=rows, notices=[*grid.notices, *notices]) if notices else grid


def _is_doccano(grid: RawTable, names: list[str]) -> bool:
    """Only its `Comments` tell doccano's JSON Lines from an ordinary table with ids and lists of labels."""
    first = next(grid.rows(), None)
    if first is None or not _DOCCANO_COLUMNS.issubset(names):
        return False
    return all(isinstance(_cell(first, names.index(name)), list) for name in ("label", "Comments"))


def of_all_annotators(tables: Sequence[RawTable]) -> RawTable | None:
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
    answers = (_cell(row, names.index("answer")) for row in grid.rows())
    return all(is_blank(answer) or answer in ("accept", "reject", "ignore") for answer in answers)


def as_annotated(grid: RawTable, text_columns: Sequence[int]) -> RawTable:
    """Keep one row for each annotated text, and note which labelling tool wrote the table, if one did."""
    names = list(map(str, grid.names))
    if grid.tool == "doccano" or _is_doccano(grid, names):
        return _by_majority(grid, names, text_columns)._replace(tool="doccano")
    if {"id", "annotation_id"} <= set(names):
        return _by_majority(grid, names, text_columns)
    return grid._replace(tool="prodigy") if _is_prodigy(grid, names) else grid


def class_names(schema: Any) -> dict[str, list[str]]:
    """For each `ClassLabel` column of a Parquet file from the `datasets` library, the names of its numbers."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    found = {}
    for name, feature in described.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            found[name] = list(inner["names"])
    return found
