"""`protolens explain` and `protolens prototypes`."""

from __future__ import annotations

import argparse
import difflib
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from protolens_jax.cli.flags import INPUT, add_columns, add_command, add_model
from protolens_jax.cli.shell import Parser
from protolens_jax.data.files import is_stream
from protolens_jax.runtime.errors import ProtoLensError, notify

if TYPE_CHECKING:
    from protolens_jax.data.record import Record
    from protolens_jax.data.tables import Table
    from protolens_jax.runtime.display import Case
    from protolens_jax.runtime.model import Model

_FORMATS = {".txt": "text", ".jsonl": "jsonl", ".html": "html", ".htm": "html"}
_TABLES = dict.fromkeys([".csv", ".tsv", ".xlsx"], "csv")
_OURS = {
    "row", "label", "reader", "probabilities", "logits", "baseline", "reasons", "bias", "evidence", "path",
    "thresholds", "reasons_by_label", "clipped", "skipped",
}  # fmt: skip
_MOST_ON_A_PAGE = 5000
"""A browser becomes slow with more texts than this."""


def _add_output(parser: Parser, endings: str, formats: list[str]) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help=f"a {endings} file (default: stdout)")
    parser.add_argument("--format", choices=formats, help="default: by the ending of --out, or text")


def _format(arguments: argparse.Namespace, formats: Mapping[str, str] = _FORMATS) -> str:
    if arguments.format or arguments.out is None:
        return arguments.format or "text"
    if arguments.out.suffix.lower() not in formats:
        if is_stream(arguments.out):
            return "text"
        raise ProtoLensError(
            f"Cannot tell what to write to {arguments.out}. End its name in one of {', '.join(formats)}."
        )
    return formats[arguments.out.suffix.lower()]


def _key_words(arguments: argparse.Namespace, kind: str) -> bool:
    return kind != "jsonl" if arguments.key_words is None else arguments.key_words


def _table_cases(model: Model, table: Table, total: int, *, key_words: bool, display: bool) -> Iterator[Case]:
    """The first `total` rows, with their labels if the table has any. A blank text is explained as empty."""
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.classes import number_labels
    from protolens_jax.data.labels import as_matrix, label_key
    from protolens_jax.data.ratings import as_ratings
    from protolens_jax.inference.predictors import explainer_of, predictor_of
    from protolens_jax.report.tables import REASON_COLUMNS
    from protolens_jax.runtime.display import Case, as_list, label_text
    from protolens_jax.runtime.inputs import is_blank
    from protolens_jax.runtime.targets import Rating

    column, classes = table.optional_label_column(), {label_key(name): name for name in model.classes.tolist()}

    def truth(record: Record) -> Any:
        if column is None or is_blank(label := table.label_in(record, column)):
            return None
        if isinstance(model.targets, Rating):
            return float(as_ratings([label])[0])
        if model.targets.as_matrix and (matrix := as_matrix([table.label_cell(record, column)])):
            return model.targets.named(number_labels(matrix, model.classes), model.classes)[0]
        names = [classes.get(label_key(name), name) for name in as_list(label)]
        return names if model.targets.several else names[0] if len(names) == 1 else label_text(names)

    # A display shows the label as the truth. A file keeps it like any other column.
    others = [at for at in range(len(table.names)) if at not in table.text_columns and not (display and at == column)]
    ours = (
        {*_OURS, *REASON_COLUMNS}
        | ({"caveat"} if model.caveat else set())
        | set(model.targets.stored().keys() & {"rating"})
    )
    names = outputs.distinct_names([table.names[at] or f"column_{at + 1}" for at in others], () if display else ours)
    explainer, records = explainer_of(predictor_of(model)), itertools.islice(table.records(notices=False), total)
    for chunk in inputs.in_chunks(records, total, model, lambda record: record.text):
        truths, texts = [truth(record) if display else None for record in chunk], [record.text for record in chunk]
        explanations = explainer(texts, key_words=key_words, rivals=truths)
        columns = ({name: record.cells[at] for name, at in zip(names, others, strict=True)} for record in chunk)
        yield from map(Case, explanations, truths, (record.number for record in chunk), columns)


def _write_table(cases: Iterator[Case], out: Path | None) -> None:
    from protolens_jax.cli import outputs
    from protolens_jax.report.tables import REASON_COLUMNS, reason_rows

    first = next(cases, None)
    names = ["row", *((first and first.columns) or ()), *REASON_COLUMNS]
    every = itertools.chain(filter(None, [first]), cases)
    rows = (
        [[case.row, *(case.columns or {}).values(), *row] for row in reason_rows(case.explanation)] for case in every
    )
    outputs.write_rows(out, names, rows, types=[None] * len(names))


def _looks_like_a_file(name: str) -> bool:
    """Say whether an argument was meant as a file, so that a mistyped name is not explained as a text."""
    from protolens_jax.data.formats import READERS

    (stem, ending), folder = os.path.splitext(name), os.path.dirname(name)
    if difflib.get_close_matches(ending.lower(), [*READERS, ".xls", ".gz", ".tab"], cutoff=0.7) or (
        folder and os.path.isdir(folder)
    ):
        return True
    if len(name.split()) != 1 or "://" in name:
        return False
    has_ending = bool(stem and re.fullmatch(r"\.[a-z][a-z\d]{0,7}", ending))
    return (
        has_ending
        or name.startswith(("./", "../", "~/", "/"))
        or name.endswith("/")
        or any(os.path.exists(name + end) for end in READERS)
    )


def _cases(arguments: argparse.Namespace, model: Model, kind: str) -> tuple[Iterator[Case], int]:
    """What there is to show, and the rows of the table that it is from, or 0 for a typed text."""
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.data.writing import check_fits
    from protolens_jax.inference.predictors import explainer_of, predictor_of
    from protolens_jax.runtime.display import Case
    from protolens_jax.runtime.inputs import as_texts

    source, key_words = arguments.source, _key_words(arguments, kind)
    if (source is None) == (arguments.text is None):
        raise ProtoLensError('Give one thing to explain: a table, or --text "some words".')
    if source is not None and source != "-" and not os.path.exists(source) and _looks_like_a_file(source):
        raise ProtoLensError(f"There is no file {source}. To explain those very words, pass them with --text.")
    if source is None or not (source == "-" or os.path.exists(source)):
        texts = as_texts([arguments.text if source is None else source])
        return map(Case, explainer_of(predictor_of(model))(texts, key_words=key_words)), 0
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
    _add_output(parser, ".txt, .jsonl, .csv, .xlsx or .html", ["text", "jsonl", "html", "csv"])


def explain(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.report.html import report, source_of
    from protolens_jax.report.terminal import wants_colour
    from protolens_jax.runtime.display import columns_text
    from protolens_jax.runtime.inputs import is_blank
    from protolens_jax.runtime.terminal import explanation_text

    outputs.check_output(arguments.out)
    kind = _format(arguments, _FORMATS | _TABLES)
    if arguments.compact and kind != "jsonl":
        raise ProtoLensError("--compact is a form of JSON. Add --format jsonl, or an --out that ends in .jsonl.")
    model = inputs.open_model(arguments)
    cases, rows = _cases(arguments, model, kind)
    if kind == "csv":
        notify(filter(None, [model.caveat]))
        _write_table(cases, arguments.out)
        return
    with outputs.output(arguments.out) as file:
        if kind == "html":
            source = source_of(model, arguments.model, Path(arguments.source) if rows else "", rows)
            file.write(report(model.public_prototypes(), source, cases=list(cases)))
            return
        explanation: Any
        for explanation, truth, row, columns, _ in cases:
            if kind == "jsonl":
                plain = explanation.to_dict(compact=arguments.compact)
                cells = {
                    name: None if is_blank(cell) and not isinstance(cell, str) else cell
                    for name, cell in (columns or {}).items()
                }
                print(json.dumps(plain | ({} if row is None else {"row": row}) | cells, default=str), file=file)
            else:
                shown = explanation_text(explanation, colour=wants_colour(file), truth=truth)
                others = f" ({found})" if (found := columns_text(columns)) else ""
                print(shown if row is None else f"Row {row}: {shown}\n" + f" {others}\n" * bool(others), file=file)


def add_prototypes(commands: Any) -> None:
    parser = add_command(
        commands,
        "prototypes",
        prototypes,
        "List a model's prototypes.",
        ["prototypes model", "prototypes model --out prototypes.html"],
    )
    add_model(parser)
    _add_output(parser, ".txt, .jsonl or .html", ["text", "jsonl", "html"])


def prototypes(arguments: argparse.Namespace) -> None:
    from protolens_jax.cli import inputs, outputs
    from protolens_jax.report.html import report, source_of
    from protolens_jax.report.terminal import prototypes_text

    outputs.check_output(arguments.out)
    kind, model = _format(arguments), inputs.open_model(arguments)
    listed = model.public_prototypes()
    with outputs.output(arguments.out) as file:
        if kind == "jsonl":
            file.writelines(json.dumps(prototype.to_dict()) + "\n" for prototype in listed)
        elif kind == "html":
            print(report(listed, source_of(model, arguments.model)), file=file)
        else:
            print(prototypes_text(listed), file=file)
