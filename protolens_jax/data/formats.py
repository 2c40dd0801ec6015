"""Choose the reader for a source, in `READERS`. Those for a zip file and for a folder of classes are here."""

import warnings
from collections.abc import Iterator
from pathlib import Path

from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.delimited import read_delimited
from protolens_jax.data.exports import join_annotators
from protolens_jax.data.json_records import read_json
from protolens_jax.data.line_files import read_lines
from protolens_jax.data.parquet import read_parquet
from protolens_jax.data.quoting import head
from protolens_jax.data.source import RawTable, Row, Source
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning, listing
from protolens_jax.runtime.inputs import MAX_CHARACTERS


def read_xlsx(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    from protolens_jax.data.workbooks import read_workbook  # Its library is slow to import, as is Parquet's.

    return read_workbook(source, text, label)


def _list_visible(folder: Path) -> list[Path]:
    return sorted(
        p for p in folder.iterdir() if p.name[0] != "." and p.name not in ("Thumbs.db", "desktop.ini", "__MACOSX")
    )


def read_folder(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    """A folder for each class, with a file for each text."""
    entries = _list_visible(source.path)
    files = [path for folder in entries if folder.is_dir() for path in _list_visible(folder)]
    table_endings = {*READERS, ".gz"} - {".txt"}
    odd = [path for path in files if not path.is_file() or path.suffix.lower() in table_endings]
    if odd or not files:
        advice = f": it holds {odd[0]}." if odd else ". Name a file in it."
        raise ProtoLensError(f"{source} is a folder, but not one with a folder of text files for each class{advice}")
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
    start = "".join(head(source))[:200]
    if "".join(start.split()).startswith(('{"', "[{")):
        return read_json(source, text, label)
    return read_lines(source, text, label)


def _read_zip(source: Source, text: ColumnRequest, label: ColumnRequest) -> RawTable:
    """Read the one table in a zip file. doccano's has one for each annotator, and those are joined."""
    parts = source.unzipped()
    if len(parts) == 1 and parts[0].ending != ".zip":
        return read(parts[0], text, label)
    if {part.ending for part in parts} in ({".jsonl"}, {".csv"}):
        tables = [read(part, text, label) for part in parts if part.path.stat().st_size]
        if joined := join_annotators(tables):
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
