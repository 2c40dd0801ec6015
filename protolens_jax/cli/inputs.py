"""Open the model, tables and output files that a command's flags name."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from tqdm import tqdm

from protolens_jax.cli.shell import keep_compiled_code
from protolens_jax.cli.user_files import run_file
from protolens_jax.config import DataConfig
from protolens_jax.data.batches import Item, chunks
from protolens_jax.data.header import Wanted
from protolens_jax.data.splits import Examples
from protolens_jax.data.tables import Table
from protolens_jax.data.writing import Chunks, write_delimited, write_table
from protolens_jax.errors import ProtoLensError
from protolens_jax.extensions import Extensions, combined, extensions_in
from protolens_jax.files import atomically, check_writable
from protolens_jax.storage import load_model
from protolens_jax.trained import TrainedModel

_CHUNK_CHARACTERS = 8_000_000


def read_extensions(arguments: argparse.Namespace, wanted: Mapping[str, str] | None = None) -> Extensions:
    return combined([extensions_in(run_file(file, "extensions file"), file) for file in arguments.extensions], wanted)


def open_model(arguments: argparse.Namespace) -> TrainedModel:
    keep_compiled_code()
    return load_model(arguments.model, read_extensions(arguments), arguments.dtype)


def open_table(path: Path, arguments: argparse.Namespace, usual: DataConfig) -> Table:
    """Columns come from the flags, or else have the names in `usual`, or else a common name."""
    text = Wanted("text", arguments.text_column, usual.text_column)
    return Table(
        path,
        text,
        Wanted("label", arguments.label_column, usual.label_column, arguments.label_separator or usual.label_separator),
    )


def read_examples(path: Path, arguments: argparse.Namespace, model: TrainedModel) -> Examples:
    texts, labels = open_table(path, arguments, model.config.data).labelled()
    return model.examples(texts, labels, loosely=True)


def in_chunks(
    items: Iterable[Item], total: int, model: TrainedModel, size: Callable[[Item], int]
) -> Iterator[Sequence[Item]]:
    """Runs of `items` to score together, under a progress bar. `size` gives an item's characters."""
    with tqdm(desc="Scoring", total=total, unit="text", delay=2) as bar:
        for chunk in chunks(items, model.encoder.chunk_texts, _CHUNK_CHARACTERS, size):
            yield chunk
            bar.update(len(chunk))


def check_output(out: Path | None, *inputs: Path) -> None:
    """Refuse an output that cannot be a file, or that would replace an input."""
    if out is None:
        return
    check_writable(out)
    if out.is_dir():
        raise ProtoLensError(f"{out} is a folder. Give the name of a file.")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise ProtoLensError(f"{out} is also the input. Write to another file.")


@contextlib.contextmanager
def output(out: Path | None) -> Iterator[IO[str]]:
    """Stdout, or a file that appears only once it is whole."""
    if out is None:
        yield sys.stdout
    else:
        with atomically(out) as draft, draft.open("w", encoding="utf-8") as file:
            yield file


def label_cell(label: Any, model_data: DataConfig, out: Path | None) -> Any:
    """A label for a table. Several stay a list where the format has lists, and are otherwise joined."""
    if not isinstance(label, list) or (out is not None and out.suffix.lower() in (".jsonl", ".parquet")):
        return label
    return (model_data.label_separator or ",").join(map(str, label))


def write_rows(
    out: Path | None, names: Sequence[str], rows: Chunks, *, types: Sequence[Any], verbatim: bool = False
) -> None:
    """A table in the format that `out` names, or CSV on stdout."""
    if out is None:
        write_delimited(sys.stdout, names, rows, separator=",", verbatim=verbatim)
    else:
        write_table(out, names, rows, types=types, verbatim=verbatim)
