"""Open the model and the tables that a command's flags name."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from protolens_jax.cli.compiled_code import keep_compiled_code
from protolens_jax.cli.user_files import run_file
from protolens_jax.config.config import Config
from protolens_jax.config.settings import DataConfig
from protolens_jax.data.classes import examples_for
from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.hints import Hints, as_hints
from protolens_jax.data.labels import NO_SEPARATOR
from protolens_jax.data.source import ReadOptions
from protolens_jax.data.splits import Examples
from protolens_jax.data.tables import Table
from protolens_jax.inference.extension_files import combine_extensions, extensions_in
from protolens_jax.inference.extensions import Extensions
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.inputs import count_quoting, is_blank, quote_notices
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.storage.models import load_model
from protolens_jax.text.chunks import Item, chunks

_CHUNK_SIZE = 4_000_000
"""A command scores at most about this many bytes at a time, which bounds its memory."""


def read_extensions(arguments: argparse.Namespace, wanted: Mapping[str, str] | None = None) -> Extensions:
    found = [extensions_in(run_file(file, "extensions file"), file) for file in arguments.extensions]
    return combine_extensions(found, wanted)


def open_model(arguments: argparse.Namespace) -> Model:
    keep_compiled_code()
    return load_model(arguments.model, read_extensions(arguments), arguments.dtype)


def data_config(model: Model) -> DataConfig:
    return Config.of(model.settings).data


def read_options(arguments: argparse.Namespace, usual: DataConfig) -> ReadOptions:
    values = {name: getattr(arguments, name, None) for name in ReadOptions._fields}
    flags = {name: value for name, value in values.items() if value}
    return ReadOptions.of(usual)._replace(header=usual.header and not arguments.no_header, **flags)


def open_table(path: Path, arguments: argparse.Namespace, usual: DataConfig, model: Model | None = None) -> Table:
    """Open a table. Its columns come from the flags, or else have the names in `usual`, or else a common name.

    The labels are read as those of the `model`, if the table is for one.
    """
    text = ColumnRequest("text", tuple(filter(None, arguments.text_column)), usual.text_column)
    rates = getattr(arguments, "rating", False) or (model is not None and isinstance(model.targets, Rating))
    label = ColumnRequest("rating" if rates else "label", arguments.label_column, usual.label_column)
    classes = [] if model is None else model.classes.tolist()
    several = model is not None and model.targets.several
    return Table(path, text, label, read_options(arguments, usual), classes, several=several)


def read_examples(path: Path, arguments: argparse.Namespace, model: Model) -> Examples:
    texts, labels = open_table(path, arguments, data_config(model), model).labelled()
    return examples_for(model, texts, labels)


def chunks_to_score(items: Iterable[Item], model: Model, size_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    return chunks(items, 8192 if model.student else 512, _CHUNK_SIZE, size_of)


def with_progress(
    runs: Iterable[list[Item]], total: int, model: Model, text_of: Callable[[Item], str]
) -> Iterator[list[Item]]:
    """Yield runs of items under a progress bar. At the end, a notice counts any skipped quotes."""
    quoting = 0
    with tqdm(desc="Scoring", total=total, unit="text", delay=2) as bar:
        for run in runs:
            yield run
            quoting += count_quoting(model.cutter, map(text_of, run))
            bar.update(len(run))
    notify(quote_notices(model.cutter, quoting))


def in_chunks(items: Iterable[Item], total: int, model: Model, text_of: Callable[[Item], str]) -> Iterator[list[Item]]:
    """Yield runs of `items` to score together, `with_progress`."""
    runs = chunks_to_score(items, model, lambda item: len(text_of(item)))
    return with_progress(runs, total, model, text_of)


def _read_descriptions(path: Path, encoding: str) -> dict[Any, list[str]]:
    """Read a table with a row for each sentence that describes a label."""
    form = ReadOptions(encoding=encoding, label_separator=NO_SEPARATOR, na_labels="class")
    table = Table(path, ColumnRequest("description"), ColumnRequest("label"), form)
    column = table.optional_label_column()
    if column is None:
        raise ProtoLensError(f"{table.path} needs the columns `label` and `description`.")
    descriptions: dict[Any, list[str]] = {}
    for record in table.records():
        label = table.label_in(record, column)
        if is_blank(label):
            raise ProtoLensError(f"Row {record.number} of {table.path} has a description and no label.")
        if isinstance(label, str):
            label = label.strip()
        descriptions.setdefault(label, []).append(record.text)
    return descriptions


def read_hints(arguments: argparse.Namespace, usual: DataConfig) -> Hints:
    """Read `--descriptions` and `--unlabelled`."""
    descriptions = {}
    if arguments.descriptions:
        descriptions = _read_descriptions(arguments.descriptions, read_options(arguments, usual).encoding)
    hints = as_hints(None, descriptions)
    if arguments.unlabelled:
        hints = hints._replace(unlabelled=open_table(arguments.unlabelled, arguments, usual).texts())
    return hints
