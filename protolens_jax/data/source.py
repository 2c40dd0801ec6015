"""A file, a folder or a stream to read, and what a reader makes of it."""

import codecs
import gzip
import os
import shutil
import sys
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from protolens_jax.config.settings import DataConfig
from protolens_jax.data.files import is_stream, new_scratch, remove_scratch
from protolens_jax.runtime.errors import ProtoLensError

MAX_LINE = 16_000_000
"""The most characters in a line. It leaves room for the longest text with every character escaped."""
MAX_COLUMNS = 16_384
"""The most columns in a table, as in Excel."""
_MOST_UNZIPPED = 2_000_000_000
"""A zip file that unpacks to more bytes is refused, so that it cannot fill the disk unseen."""
_MOST_ZIPPED_FILES = 500
"""doccano writes a file for each annotator, and no project has more of those."""


class UndecodableError(ProtoLensError):
    """A file is not text in the encoding that it was read with."""


class ReadOptions(NamedTuple):
    """What a file cannot say of itself: the `data.*` settings of the same names."""

    encoding: str = "utf-8"
    header: bool = True
    sheet: str = ""
    quotes: str = "auto"
    label_separator: str = ""
    na_labels: str = "ask"

    @classmethod
    def of(cls, config: DataConfig) -> "ReadOptions":
        return cls(*(getattr(config, name) for name in cls._fields))


class ErrorCell(str):
    """A workbook's error, such as #N/A. It is no text and no label."""


class UncalculatedCell(str):
    """A workbook's formula whose value was never worked out."""


class Row(NamedTuple):
    """One row of a table, with its `number` as a spreadsheet or an editor shows it.

    It may have fewer cells than the table has columns.
    """

    number: int
    cells: Sequence[Any]
    formats: Sequence[str] = ()
    """A workbook's number formats."""

    def cell(self, column: int) -> Any:
        return self.cells[column] if column < len(self.cells) else None


class RawTable(NamedTuple):
    """What a reader makes of a source: the columns' `names`, and a function that reads the `rows` anew at each call.

    `above` counts the filled rows over the header.
    """

    names: Sequence[Any]
    rows: Callable[[], Iterator[Row]]
    above: int = 0
    schema: Any = None
    has_header: bool = True
    """False where the reader made the names up."""
    notices: Sequence[str] = ()
    tool: str = ""
    """The labelling tool that wrote it, where that changes what its labels mean."""
    class_names: Mapping[str, Sequence[str]] = {}
    """By column, the names that its numbers stand for."""
    keyed: bool = False
    """Whether the names are a format's own keys, and so cannot be a row of data."""


class Source:
    """A file or a folder that can be read many times. A stream, which `-` also names, is copied to a temporary file."""

    def __init__(self, path: Path, form: ReadOptions) -> None:
        is_stdin = str(path) == "-"
        self.name = "standard input" if is_stdin else str(path)
        self.path = path
        self.form = form
        self.ending = Path(path.name.lower().removesuffix(".gz")).suffix
        self.is_stream = is_stdin or is_stream(path)
        self._zipped = path.suffix.lower() == ".gz"
        try:
            "".encode(form.encoding)
        except LookupError:
            raise ProtoLensError(
                f"There is no encoding {form.encoding!r}. Common ones are cp1252 and utf-16."
            ) from None
        if self.is_stream:
            self._copy_stream(os.dup(sys.stdin.fileno()) if is_stdin else path)
        elif not path.exists():
            raise ProtoLensError(f"There is no file {path}.")

    def _own_scratch(self) -> Path:
        """Make a temporary folder that lasts as long as this source."""
        scratch = new_scratch()
        weakref.finalize(self, remove_scratch, scratch)
        return scratch

    def _copy_stream(self, origin: int | Path) -> None:
        self.path = self._own_scratch() / "input"
        with open(origin, "rb") as stream, self.path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        with self.path.open("rb") as copied:
            self._zipped = copied.read(2) == b"\x1f\x8b"

    def unzipped(self) -> list["Source"]:
        """Unpack a zip file, and give a source for each file in it."""
        with zipfile.ZipFile(self.path) as archive:
            files = [entry for entry in archive.infolist() if not entry.is_dir()]
            parts = [file for file in files if not Path(file.filename).name.startswith(".")]
            if sum(part.file_size for part in parts) > _MOST_UNZIPPED:
                raise ProtoLensError(f"{self} unpacks to over {_MOST_UNZIPPED / 1e9:.0f} GB. Unpack it first.")
            if len(parts) > _MOST_ZIPPED_FILES:
                raise ProtoLensError(f"{self} holds {len(parts):,} files. Unpack it, and name one table or folder.")
            scratch = self._own_scratch()
            sources = []
            for number, part in enumerate(parts):
                copy = scratch / f"{number}{Path(part.filename).suffix}"
                with archive.open(part) as content, copy.open("wb") as file:
                    shutil.copyfileobj(content, file)
                sources.append(Source(copy, self.form))
                sources[-1].name = f"{part.filename} in {self}"
        return sources

    def __str__(self) -> str:
        return self.name

    def open(self) -> IO[str]:
        opener: Any = gzip.open if self._zipped else open
        encoding = "utf-8-sig" if codecs.lookup(self.form.encoding).name == "utf-8" else self.form.encoding
        file: IO[str] = opener(self.path, "rt", encoding=encoding, newline="")
        return file

    def lines(self) -> Iterator[str]:
        with self.open() as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
                if len(line) > MAX_LINE:
                    raise ProtoLensError(f"Line {number} of {self} is over the limit of {MAX_LINE:,} characters.")
                yield line.removeprefix("\ufeff")

    def undecodable(self) -> UndecodableError:
        return UndecodableError(
            f"{self} is not {self.form.encoding.upper()} text. Name its encoding with --encoding (data.encoding in a "
            "config): often cp1252 for Excel's CSV, or utf-16 for its Unicode Text. Or save it as UTF-8."
        )


HEAD_CHARACTERS = 1_000_000
"""The separator and the header are looked for in at most this much of a file."""
