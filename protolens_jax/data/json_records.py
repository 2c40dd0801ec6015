"""Read JSON: an object on each line, an array of them, a document that holds them, or what pandas writes."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from protolens_jax.data.columns import ColumnRequest, names_in
from protolens_jax.data.exports import is_label_studio_task, label_studio_answers
from protolens_jax.data.source import MAX_COLUMNS, RawTable, Row, Source
from protolens_jax.runtime.errors import ProtoLensError, listing

_MAX_DOCUMENT = 100_000_000
"""A JSON document is parsed whole, so it is limited to this many characters."""
_MAX_OBJECTS = 2_000_000
"""Each object takes far more memory than its text, so their number is limited too."""

Records = Callable[[], Iterable[tuple[int, Any]]]


def _parse(source: Source, content: str, lines_before: int = 0) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise ProtoLensError(
            f"Line {lines_before + error.lineno} of {source} is not valid JSON: {error.msg}. "
            "The file must hold one JSON document, or one whole object on each line."
        ) from error


def _is_json_lines(source: Source) -> bool:
    """Whether a whole object stands on the first line, and more follows."""
    with source.open() as file:
        lines = filter(str.strip, iter(lambda: file.readline(_MAX_DOCUMENT), ""))
        first = next(lines, "").strip()
        more_follows = next(lines, None) is not None
    return more_follows and first.startswith("{") and first.endswith("}")


def _read_document(source: Source) -> Any:
    with source.open() as file:
        content = file.read(_MAX_DOCUMENT + 1)
    for size, limit, unit in (
        (len(content), _MAX_DOCUMENT, "characters"),
        (content.count("{"), _MAX_OBJECTS, "objects"),
    ):
        if size > limit:
            raise ProtoLensError(f"{source} is over the limit of {limit:,} {unit}. Save it as JSON Lines.")
    return _parse(source, content) if content.strip() else []


def _leaves(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values in nested objects, by dotted name."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _look_up(record: Any, name: str) -> Any:
    """The value with this dotted name, in which a number is a place in a list."""
    for key in name.split("."):
        if isinstance(record, list):
            record = dict(zip(map(str, itertools.count()), record, strict=False))
        record = record.get(key) if isinstance(record, dict) else None
    return record


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _records_from_pandas(document: dict[str, Any], text_names: Sequence[str]) -> list[Any] | None:
    """Read a table in one of the forms that pandas calls split, index, columns and list. Give None for any other."""
    parts = list(document.values())
    kinds = set(map(type, parts))
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        names = list(map(str, document["columns"]))
        return [dict(zip(names, row, strict=True)) for row in document["data"]]

    have_the_same_keys = kinds == {dict} and len(set(map(tuple, parts))) == 1
    if not text_names:
        return parts if have_the_same_keys else None
    texts = document[text_names[0]]
    if have_the_same_keys:
        return [{name: cells[row] for name, cells in document.items()} for row in texts]
    if kinds == {list} and not any(isinstance(cell, dict) for cell in texts):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    return None


def _nested_records(document: dict[str, Any], source: Source, text: ColumnRequest) -> list[Any]:
    """Find the one list of objects in a document, or of several the one with texts. With none, it is itself a row."""
    lists = {name: value for name, value in _leaves(document) if _are_objects(value)}
    with_texts = {name: rows for name, rows in lists.items() if names_in(list(rows[0]), text)}
    lists = with_texts or lists
    if len(lists) > 1:
        raise ProtoLensError(f"{source} has rows under several keys: {listing(list(lists))}. Save one of them alone.")
    return next(iter(lists.values()), [document])


def _records_in(document: Any, source: Source, text: ColumnRequest) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or is_label_studio_task(document):
        return [document]
    text_names = names_in(list(document), text)
    records = _records_from_pandas(document, text_names)
    if records is not None:
        return records
    if any(isinstance(document[name], str) for name in text_names):
        return [document]
    return _nested_records(document, source, text)


def _flatten_task(task: dict[str, Any], answers: dict[str, Any], *, has_one_question: bool) -> dict[str, Any]:
    """Make a plain row of a Label Studio task. The answer to its only question is also the `label`."""
    row = {"id": task.get("id"), **task["data"], **answers}
    if has_one_question:
        row["label"] = next(iter(answers.values()), None)
    return row


def _tabulate(source: Source, items: Records, unit: str, *wanted: ColumnRequest) -> RawTable:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, item in items():
            if not isinstance(item, dict):
                raise ProtoLensError(f'{unit} {number} of {source} is not a JSON object, such as {{"text": "..."}}.')
            if is_label_studio_task(item):
                answers = label_studio_answers(item)
                questions.update(answers)
                item = _flatten_task(item, answers, has_one_question=has_one_question)
            yield number, item

    questions: set[str] = set()
    has_one_question = False
    names: dict[str, Any] = {}
    nested: dict[str, Any] = {}
    dotted = {name for column in wanted for name in column.names() if "." in name}
    for number, record in records():
        names |= record | {name: None for name in dotted if _look_up(record, name) is not None}
        if number <= 100:
            nested |= _leaves(record)
        if len(names) > MAX_COLUMNS:
            break
    if not names:
        raise ProtoLensError(f"{source} is empty.")
    # A task holds only the questions that were answered, so all must be seen first.
    has_one_question = len(questions) == 1
    if has_one_question:
        names["label"] = None
    keys = list(names if names_in(list(names), wanted[0]) else names | nested)  # So that the message lists them.

    def rows() -> Iterator[Row]:
        for number, record in records():
            if record:
                yield Row(number, [record[key] if key in record else _look_up(record, key) for key in keys])

    return RawTable(keys, rows, keyed=True)


def read_json(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    def lines() -> Iterator[tuple[int, Any]]:
        for lines_before, line in enumerate(source.lines()):
            if line.strip():
                yield lines_before + 1, _parse(source, line.rstrip(), lines_before)

    if source.ending in (".jsonl", ".ndjson"):
        next(source.lines(), None)  # A line that is too long is refused before all of it is read.
    if _is_json_lines(source):
        return _tabulate(source, lines, "Line", text, label)
    records = _records_in(_read_document(source), source, text)
    return _tabulate(source, lambda: enumerate(records, 1), "Item", text, label)
