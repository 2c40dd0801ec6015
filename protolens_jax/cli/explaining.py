"""`protolens explain`: show why a model decides as it does."""

from __future__ import annotations

import argparse
import difflib
import itertools
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import INPUT, add_columns, add_command, add_model
from protolens_jax.cli.output_formats import FORMATS, add_output, choose_format
from protolens_jax.runtime.errors import ProtoLensError, notify

if TYPE_CHECKING:
    from protolens_jax.data.record import Record
    from protolens_jax.data.tables import Table
    from protolens_jax.runtime.display import Case
    from protolens_jax.runtime.model import Model

_TABLES = dict.fromkeys([".csv", ".tsv", ".xlsx"], "csv")
_OURS = {
    "row", "label", "reader", "probabilities", "logits", "baseline", "reasons", "bias", "evidence", "path",
    "thresholds", "reasons_by_label", "clipped", "skipped",
}  # fmt: skip
_MOST_ON_A_PAGE = 5000
"""A browser becomes slow with more texts than this."""


def _truth_reader(model: Model, table: Table, column: int | None) -> Callable[[Record], Any]:
    """Give a function that reads a row's label as the model spells it, or None if the row has none."""
    from protolens_jax.data.classes import number_labels
    from protolens_jax.data.labels import as_matrix, label_key
    from protolens_jax.data.ratings import as_ratings
    from protolens_jax.runtime.display import as_list, label_text
    from protolens_jax.runtime.inputs import is_blank
    from protolens_jax.runtime.targets import Rating

    classes = {label_key(name): name for name in model.classes.tolist()}

    def read_truth(record: Record) -> Any:
        if column is None:
            return None
        label = table.label_in(record, column)
        if is_blank(label):
            return None
        if isinstance(model.targets, Rating):
            return float(as_ratings([label])[0])
        matrix = as_matrix([table.label_cell(record, column)]) if model.targets.as_matrix else None
        if matrix:
            return model.targets.named(number_labels(matrix, model.classes), model.classes)[0]
        names = [classes.get(label_key(name), name) for name in as_list(label)]
        if model.targets.several:
            return names
        return names[0] if len(names) == 1 else label_text(names)

    return read_truth


def _reserved_names(model: Model) -> set[str]:
    """Give the names that an explanation takes in a file, which the table's own columns must avoid."""
    from protolens_jax.report.tables import REASON_COLUMNS

    names = {*_OURS, *REASON_COLUMNS}
    if model.caveat:
        names.add("caveat")
    if "rating" in model.targets.stored():
        names.add("rating")
    return names


def _table_cases(model: Model, table: Table, total: int, *, key_words: bool, display: bool) -> Iterator[Case]:
    """Explain the first `total` rows, with their labels if the table has any. A blank text is explained as empty."""
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.inference.predictors import explainer_of, predictor_of
    from protolens_jax.runtime.display import Case

    # A display shows the label as the truth. A file keeps it like any other column.
    label_column = table.optional_label_column()
    truth_column = label_column if display else None
    read_truth = _truth_reader(model, table, truth_column)
    others = [at for at in range(len(table.names)) if at not in table.text_columns and at != truth_column]
    given_names = [table.names[at] or f"column_{at + 1}" for at in others]
    names = outputs.distinct_names(given_names, () if display else _reserved_names(model))

    explainer = explainer_of(predictor_of(model))
    records = itertools.islice(table.records(notices=False), total)
    for chunk in inputs.in_chunks(records, total, model, lambda record: record.text):
        truths = [read_truth(record) for record in chunk]
        explanations = explainer([record.text for record in chunk], key_words=key_words, rivals=truths)
        for record, explanation, truth in zip(chunk, explanations, truths, strict=True):
            columns = {name: record.cells[at] for name, at in zip(names, others, strict=True)}
            yield Case(explanation, truth, record.number, columns)


def _write_table(cases: Iterator[Case], out: Path | None) -> None:
    from protolens_jax.cli import outputs
    from protolens_jax.report.tables import REASON_COLUMNS, reason_rows

    def rows_of(case: Case) -> list[list[Any]]:
        cells = (case.columns or {}).values()
        return [[case.row, *cells, *row] for row in reason_rows(case.explanation)]

    first = next(cases, None)
    own_names: list[str] = []
    if first is not None:
        own_names = list(first.columns or ())
        cases = itertools.chain([first], cases)
    names = ["row", *own_names, *REASON_COLUMNS]
    outputs.write_rows(out, names, map(rows_of, cases), types=[None] * len(names))


def _as_json(case: Case, *, compact: bool) -> str:
    from protolens_jax.runtime.inputs import is_blank

    explanation: Any = case.explanation
    record = explanation.to_dict(compact=compact)
    if case.row is not None:
        record["row"] = case.row
    for name, cell in (case.columns or {}).items():
        is_missing = is_blank(cell) and not isinstance(cell, str)
        record[name] = None if is_missing else cell
    return json.dumps(record, default=str)


def _as_text(case: Case, *, colour: bool) -> str:
    from protolens_jax.runtime.display import columns_text
    from protolens_jax.runtime.terminal import explanation_text

    shown = explanation_text(case.explanation, colour=colour, truth=case.truth)
    if case.row is None:
        return shown
    others = columns_text(case.columns)
    return f"Row {case.row}: {shown}\n" + (f"  ({others})\n" if others else "")


def _looks_like_a_file(name: str) -> bool:
    """Say whether an argument was meant as a file, so that a mistyped name is not explained as a text."""
    from protolens_jax.data.formats import READERS

    stem, ending = os.path.splitext(name)
    folder = os.path.dirname(name)
    has_a_tables_ending = difflib.get_close_matches(ending.lower(), [*READERS, ".xls", ".gz", ".tab"], cutoff=0.7)
    if has_a_tables_ending or (folder and os.path.isdir(folder)):
        return True
    if len(name.split()) != 1 or "://" in name:
        return False
    has_ending = bool(stem and re.fullmatch(r"\.[a-z][a-z\d]{0,7}", ending))
    is_a_path = name.startswith(("./", "../", "~/", "/")) or name.endswith("/")
    return has_ending or is_a_path or any(os.path.exists(name + end) for end in READERS)


def _open_cases(arguments: argparse.Namespace, model: Model, kind: str) -> tuple[Iterator[Case], int]:
    """What there is to show, and the rows of the table that it is from, or 0 for a typed text."""
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.writing import check_fits
    from protolens_jax.inference.predictors import explainer_of, predictor_of
    from protolens_jax.runtime.display import Case
    from protolens_jax.runtime.inputs import as_texts

    source = arguments.source
    key_words = kind != "jsonl" if arguments.key_words is None else arguments.key_words
    if (source is None) == (arguments.text is None):
        raise ProtoLensError('Give one thing to explain: a table, or --text "some words".')
    is_a_table = source is not None and (source == "-" or os.path.exists(source))
    if not is_a_table:
        if source is not None and _looks_like_a_file(source):
            raise ProtoLensError(f"There is no file {source}. To explain those very words, pass them with --text.")
        texts = as_texts([arguments.text if source is None else source])
        explanations = explainer_of(predictor_of(model))(texts, key_words=key_words)
        return map(Case, explanations), 0
    if arguments.limit is not None and arguments.limit < 1:
        raise ProtoLensError(f"--limit must be at least 1, not {arguments.limit}.")
    outputs.check_output(arguments.out, Path(source))
    table = inputs.open_table(Path(source), arguments, inputs.data_config(model), model)
    rows = table.check()
    total = min(rows, arguments.limit or rows)
    if kind == "csv" and arguments.out is not None:
        check_fits(arguments.out, (), ((record.number, record.cells) for record in table.records(notices=False)))
    if kind == "html" and total > _MOST_ON_A_PAGE:
        raise ProtoLensError(
            f"A page holds at most {_MOST_ON_A_PAGE:,} texts, not {total:,}. Pass --limit, or write .jsonl."
        )
    return _table_cases(model, table, total, key_words=key_words, display=kind in ("text", "html")), rows


def add_explain(commands: Any) -> None:
    parser = add_command(
        commands,
        "explain",
        explain,
        "Show why the model decides as it does.",
        [
            'explain model --text "The room was filthy."',
            "explain model new.csv --out explanations.jsonl --compact",
            "explain model new.csv --out reasons.xlsx",
            "explain model test.csv --limit 200 --out explanations.html",
        ],
    )
    add_model(parser)
    parser.add_argument("source", nargs="?", metavar="FILE_OR_TEXT", help=f"a table ({INPUT}), or a text")
    parser.add_argument("--text", help="a text, even if it looks like a file name")
    parser.add_argument("--limit", type=int, metavar="N", help="explain only the first N rows")
    parser.add_argument(
        "--key-words",
        action=argparse.BooleanOptionalAction,
        help="find the words that each reason depends on, which takes a few times as long (default: on, but for JSON)",
    )
    parser.add_argument("--compact", action="store_true", help="in JSON, only the reasons and the leading classes")
    add_columns(parser)
    add_output(parser, ".txt, .jsonl, .csv, .xlsx or .html", ["text", "jsonl", "html", "csv"])


def explain(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.report.html import report, source_of
    from protolens_jax.report.terminal import wants_colour

    outputs.check_output(arguments.out)
    kind = choose_format(arguments, FORMATS | _TABLES)
    if arguments.compact and kind != "jsonl":
        raise ProtoLensError("--compact is a form of JSON. Add --format jsonl, or an --out that ends in .jsonl.")
    model = inputs.open_model(arguments)
    cases, rows = _open_cases(arguments, model, kind)
    if kind == "csv":
        notify(filter(None, [model.caveat]))
        _write_table(cases, arguments.out)
        return
    with outputs.output(arguments.out) as file:
        if kind == "html":
            source = source_of(model, arguments.model, Path(arguments.source) if rows else "", rows)
            file.write(report(model.public_prototypes(), source, cases=list(cases)))
        elif kind == "jsonl":
            for case in cases:
                print(_as_json(case, compact=arguments.compact), file=file)
        else:
            for case in cases:
                print(_as_text(case, colour=wants_colour(file)), file=file)
