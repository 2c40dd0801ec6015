"""Choose the reader for a source, in `READERS`. Those for Parquet and for a folder of classes are here."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from protolens_jax.data.delimited import head, read_delimited, read_lines
from protolens_jax.data.exports import class_names, of_all_annotators
from protolens_jax.data.header import ColumnRequest
from protolens_jax.data.json_records import read_json
from protolens_jax.data.source import RawTable, Row, Source
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, listing
from protolens_jax.runtime.inputs import MAX_CHARACTERS

_PARQUET_ROWS = 256
"""Rows are read this many at a time, so that long texts do not fill the memory."""


def read_xlsx(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    from protolens_jax.data.workbooks import read_workbook  # Its library is slow to import, as is Parquet's.

    return read_workbook(source, text, label)


def read_parquet(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    import pyarrow.parquet

    schema = pyarrow.parquet.read_schema(source.path)

    def values(column: Any, name: str) -> list[Any]:
        try:
            return list(column.to_pylist())
        except OverflowError as error:
            raise ProtoLensError(
                f"The column {name!r} of {source} has a date outside the years 1 to 9999. Correct or drop it."
            ) from error

    def cells() -> Iterator[Sequence[Any]]:
        with pyarrow.parquet.ParquetFile(source.path) as file:
            for batch in file.iter_batches(_PARQUET_ROWS):
                yield from zip(*map(values, batch.columns, schema.names), strict=True)

    def rows() -> Iterator[Row]:
        return (Row(*row) for row in enumerate(cells(), 1))

    return RawTable(schema.names, rows, schema=schema.remove_metadata(), class_names=class_names(schema), keyed=True)


def _visible(folder: Path) -> list[Path]:
    return sorted(
        p for p in folder.iterdir() if p.name[0] != "." and p.name not in ("Thumbs.db", "desktop.ini", "__MACOSX")
    )


def read_folder(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    """A folder for each class, with a file for each text."""
    entries = _visible(source.path)
    files = [path for folder in entries if folder.is_dir() for path in _visible(folder)]
    odd = [path for path in files if not path.is_file() or path.suffix.lower() in {*READERS, ".gz"} - {".txt"}]
    if odd or not files:
        raise ProtoLensError(
            f"{source} is a folder, but not one with a folder of text files for each class"
            + (f": it holds {odd[0]}." if odd else ". Name a file in it.")
        )
    if loose := [path.name for path in entries if not path.is_dir()]:
        warnings.warn(f"{source}: skipped files that are in no class's folder: {listing(loose)}.", ProtoLensWarning, 2)

    def rows() -> Iterator[Row]:
        for number, path in enumerate(files, 1):
            one = Source(path, source.form)
            try:
                with one.open() as file:
                    content = file.read(MAX_CHARACTERS + 1)
            except UnicodeError as error:
                raise one.undecodable() from error
            if len(content) > MAX_CHARACTERS:
                raise ProtoLensError(f"{path} is over the limit of {MAX_CHARACTERS:,} characters. Split or shorten it.")
            yield Row(number, [f"{path.parent.name}/{path.name}", content.strip(), path.parent.name])

    return RawTable(["file", "text", "label"], rows, has_header=False)


READERS = {
    **dict.fromkeys([".csv", ".tsv"], read_delimited),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], read_json),
    ".txt": read_lines,
    ".parquet": read_parquet,
    ".xlsx": read_xlsx,
}
_STARTS = {b"PAR1": read_parquet, b"PK\3\4": read_xlsx}


def _read_text(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    is_json = "".join("".join(head(source))[:200].split()).startswith(('{"', "[{"))
    return (read_json if is_json else read_lines)(source, text, label)


def _read_zip(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    """Read the one table in a zip file. doccano's has one for each annotator, and those are joined."""
    parts = source.unzipped()
    if len(parts) == 1 and parts[0].ending != ".zip":
        return read(parts[0], text, label)
    if {part.ending for part in parts} in ({".jsonl"}, {".csv"}):
        tables = [read(part, text, label) for part in parts if part.path.stat().st_size]
        if joined := of_all_annotators(tables):
            return joined
    names = listing([part.name.removesuffix(f" in {source}") for part in parts]) or "nothing"
    raise ProtoLensError(f"{source} holds {names}. Unpack it, and name one table.")


def read(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    """Choose a reader by the name's ending or, for a stream, by its first bytes."""
    if source.path.is_dir():
        return read_folder(source, text, label)
    if source.ending == ".zip":
        return _read_zip(source, text, label)
    if source.ending in READERS:
        return READERS[source.ending](source, text, label)
    with source.path.open("rb") as file:
        start = file.read(9)
    if source.is_stream:
        return _STARTS.get(start[:4], _read_text)(source, text, label)
    if start.startswith(b"__label__"):
        return read_lines(source, text, label)
    raise ProtoLensError(f"Cannot tell the format of {source}. Its name must end in one of {', '.join(READERS)}.")
