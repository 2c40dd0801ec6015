"""`protolens explain` and `protolens prototypes`."""

import argparse
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from protolens_jax.cli.inputs import check_output, in_chunks, open_model, open_table, output
from protolens_jax.data.formats import READERS
from protolens_jax.data.tables import Table
from protolens_jax.data.values import as_texts, is_blank, label_key
from protolens_jax.errors import ProtoLensError
from protolens_jax.evaluate.review import source_of
from protolens_jax.explain import explaining
from protolens_jax.render.html import report
from protolens_jax.render.summary import Case
from protolens_jax.render.terminal import explanation_text, prototypes_text, wants_colour
from protolens_jax.trained import TrainedModel

_FORMATS = {".txt": "text", ".jsonl": "jsonl", ".html": "html", ".htm": "html"}
_MOST_ON_A_PAGE = 5000


def _format(arguments: argparse.Namespace) -> str:
    if arguments.format or arguments.out is None:
        return arguments.format or "text"
    if arguments.out.suffix.lower() not in _FORMATS:
        raise ProtoLensError(f"Cannot tell what to write to {arguments.out}. End its name in .txt, .jsonl or .html.")
    return _FORMATS[arguments.out.suffix.lower()]


def _key_words(arguments: argparse.Namespace, kind: str) -> bool:
    return kind != "jsonl" if arguments.key_words is None else arguments.key_words


def _table_cases(model: TrainedModel, table: Table, total: int, *, key_words: bool, display: bool) -> Iterator[Case]:
    """The first `total` rows, with their labels if the table has any. A blank text is explained as empty."""
    column, classes = table.optional_label_column(), {label_key(name): name for name in model.classes.tolist()}
    records = itertools.islice(table.records(notices=False), total)
    for chunk in in_chunks(records, total, model, lambda record: len(record.text)):
        cells = [None if column is None else record.cells[column] for record in chunk]
        truths = [None if is_blank(cell) else classes.get(label_key(cell), cell) for cell in cells]
        texts = [record.text for record in chunk]
        explanations = explaining.explain(model, texts, key_words=key_words, rivals=truths if display else None)
        yield from map(Case, explanations, truths, (record.number for record in chunk))


def _cases(arguments: argparse.Namespace, model: TrainedModel, kind: str) -> tuple[Iterator[Case], int]:
    """What there is to show, and the rows of the table that it is from, or 0 for a typed text."""
    source, key_words = arguments.source, _key_words(arguments, kind)
    if (source is None) == (arguments.text is None):
        raise ProtoLensError('Give one thing to explain: a table, or --text "some words".')
    # A mistyped file name must not be explained as if it were a text.
    if source is None or not (os.path.isfile(source) or source.lower().endswith((*READERS, ".json", ".xls"))):
        texts = as_texts([arguments.text if source is None else source])
        return map(Case, explaining.explain(model, texts, key_words=key_words)), 0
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
    return _table_cases(model, table, total, key_words=key_words, display=kind != "jsonl"), rows


def explain(arguments: argparse.Namespace) -> None:
    check_output(arguments.out)
    kind = _format(arguments)
    if arguments.compact and kind != "jsonl":
        raise ProtoLensError("--compact is a form of JSON. Add --format jsonl, or an --out that ends in .jsonl.")
    model = open_model(arguments)
    cases, rows = _cases(arguments, model, kind)
    with output(arguments.out) as file:
        if kind == "html":
            source = source_of(model, arguments.model, arguments.source if rows else "", rows)
            file.write(report(explaining.prototypes_of(model), source, cases=list(cases)))
            return
        explanation: Any
        for explanation, truth, row in cases:
            if kind == "jsonl":
                plain = explanation.to_dict(compact=arguments.compact)
                print(json.dumps(plain | ({} if row is None else {"row": row})), file=file)
            else:
                shown = explanation_text(explanation, colour=wants_colour(file), truth=truth)
                print(shown if row is None else f"Row {row}: {shown}\n", file=file)


def prototypes(arguments: argparse.Namespace) -> None:
    check_output(arguments.out)
    kind, model = _format(arguments), open_model(arguments)
    listed = explaining.prototypes_of(model)
    with output(arguments.out) as file:
        if kind == "jsonl":
            file.writelines(json.dumps(prototype.to_dict()) + "\n" for prototype in listed)
        elif kind == "html":
            print(report(listed, source_of(model, arguments.model)), file=file)
        else:
            print(prototypes_text(listed), file=file)
