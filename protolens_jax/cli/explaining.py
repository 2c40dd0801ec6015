"""`protolens explain` and `protolens prototypes`."""

import argparse
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path

from protolens_jax.cli.inputs import check_output, in_chunks, open_model, open_table, output
from protolens_jax.data.formats import READERS
from protolens_jax.data.tables import Table
from protolens_jax.data.values import as_texts, is_blank, label_key
from protolens_jax.errors import ProtoLensError
from protolens_jax.explain.explanation import Explanations
from protolens_jax.explain.html import Case, report
from protolens_jax.explain.prototypes import prototypes_of
from protolens_jax.explain.terminal import explanation_text, prototypes_text, wants_colour
from protolens_jax.trained import TrainedModel

_FORMATS = {".txt": "text", ".jsonl": "jsonl", ".html": "html", ".htm": "html"}
_MOST_ON_A_PAGE = 5000


def _format(arguments: argparse.Namespace) -> str:
    if arguments.format or arguments.out is None:
        return arguments.format or "text"
    if arguments.out.suffix.lower() not in _FORMATS:
        raise ProtoLensError(f"Cannot tell what to write to {arguments.out}. End its name in .txt, .jsonl or .html.")
    return _FORMATS[arguments.out.suffix.lower()]


def _table_cases(model: TrainedModel, table: Table, total: int) -> Iterator[Case]:
    """The first `total` rows, with their labels if the table has any. A blank text is explained as empty."""
    column, classes = table.optional_label_column(), {label_key(name): name for name in model.classes.tolist()}
    records = itertools.islice(table.records(notices=False), total)
    for chunk in in_chunks(records, total, model, lambda record: len(record.text)):
        for record, explanation in zip(chunk, Explanations(model, [record.text for record in chunk]), strict=True):
            label = None if column is None or is_blank(record.cells[column]) else record.cells[column]
            yield Case(explanation, None if label is None else classes.get(label_key(label), label), record.number)


def _cases(arguments: argparse.Namespace, model: TrainedModel, kind: str) -> Iterator[Case]:
    source = arguments.source
    if (source is None) == (arguments.text is None):
        raise ProtoLensError('Give one thing to explain: a table, or --text "some words".')
    # A mistyped file name must not be explained as if it were a text.
    if source is None or not (os.path.isfile(source) or source.lower().endswith((*READERS, ".json", ".xls"))):
        return iter([Case(Explanations(model, as_texts([arguments.text if source is None else source]))[0])])
    if arguments.limit is not None and arguments.limit < 1:
        raise ProtoLensError(f"--limit must be at least 1, not {arguments.limit}.")
    check_output(arguments.out, Path(source))
    table = open_table(Path(source), arguments, model.config.data)
    rows = table.check()
    total = min(rows, arguments.limit or rows)
    if kind == "html" and total > _MOST_ON_A_PAGE:
        raise ProtoLensError(
            f"A page holds at most {_MOST_ON_A_PAGE:,} texts, not {total:,}. Pass --limit, or write .jsonl."
        )
    return _table_cases(model, table, total)


def explain(arguments: argparse.Namespace) -> None:
    check_output(arguments.out)
    kind, model = _format(arguments), open_model(arguments)
    cases = _cases(arguments, model, kind)
    with output(arguments.out) as file:
        if kind == "html":
            file.write(report(prototypes_of(model), cases=list(cases)))
            return
        for explanation, _, row in cases:
            if kind == "jsonl":
                print(json.dumps(explanation.to_dict() | ({} if row is None else {"row": row})), file=file)
            else:
                shown = explanation_text(explanation, colour=wants_colour(file))
                print(shown if row is None else f"Row {row}: {shown}\n", file=file)


def prototypes(arguments: argparse.Namespace) -> None:
    check_output(arguments.out)
    kind, listed = _format(arguments), prototypes_of(open_model(arguments))
    with output(arguments.out) as file:
        if kind == "jsonl":
            file.writelines(json.dumps(prototype.to_dict()) + "\n" for prototype in listed)
        else:
            print(report(listed) if kind == "html" else prototypes_text(listed), file=file)
