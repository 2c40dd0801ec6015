"""The files and model folders that a command writes."""

import argparse
import contextlib
import errno
import itertools
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from protolens_jax.data.files import atomically, check_writable, is_stream
from protolens_jax.data.writing import Chunks, write_delimited, write_table
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.model import Model
from protolens_jax.storage.models import check_target, is_part_of_a_model, save_model, stamp


class ModelTarget:
    """The folder that `--out` names for a new model. It is checked before the work, and again after it."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        check_target(arguments.out, overwrite=arguments.overwrite)
        self._folder = arguments.out
        self._found = stamp(arguments.out)

    def _check(self) -> None:
        if stamp(self._folder) != self._found:
            raise ProtoLensError("Another model is there.")

    def save(self, model: Model, report: str) -> None:
        """Save the model. If something else has taken the folder meanwhile, neither that nor this model is lost."""
        try:
            save_model(model, self._folder, report=report, check=self._check)
        except (ProtoLensError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            names = (Path(f"{self._folder.resolve()}-{number}") for number in itertools.count(2))
            aside = next(name for name in names if not name.exists())
            save_model(model, aside, report=report)
            raise ProtoLensError(
                f"Something else wrote to {self._folder} while this command ran, and was left as it is. "
                f"The new model is in {aside}."
            ) from error


def _is_within(out: Path, source: Path) -> bool:
    if str(source) == "-":
        return os.path.samestat(out.stat(), os.fstat(sys.stdin.fileno()))
    return source.exists() and any(path.samefile(source) for path in (out, *out.resolve().parents))


def check_output(out: Path | None, *inputs: Path) -> None:
    """Refuse an output that cannot be a file, or that would replace an input or a part of a model."""
    if out is None:
        return
    check_writable(out)
    if out.is_dir():
        raise ProtoLensError(f"{out} is a folder. Give the name of a file.")
    if is_part_of_a_model(out):
        raise ProtoLensError(f"{out} is one of a saved model's own files. Write to another file.")
    if out.exists() and not is_stream(out) and any(_is_within(out, path) for path in inputs):
        raise ProtoLensError(f"{out} is also the input. Write to another file.")


@contextlib.contextmanager
def output(out: Path | None) -> Iterator[IO[str]]:
    """Stdout, or a file that appears only once it is whole."""
    if out is None:
        yield sys.stdout
    else:
        with atomically(out) as draft, draft.open("w", encoding="utf-8") as file:
            yield file


def distinct_names(names: Sequence[str], taken: Collection[str]) -> list[str]:
    """Put "input_" before any name that is `taken` or repeated."""
    found: list[str] = []
    for name in names:
        while name.lower() in taken or name in found:
            name = f"input_{name}"
        found.append(name)
    return found


def write_rows(
    out: Path | None, names: Sequence[str], rows: Chunks, *, types: Sequence[Any], verbatim: bool = False
) -> None:
    """A table in the format that `out` names, or CSV on stdout."""
    if out is None:
        write_delimited(sys.stdout, names, rows, separator=",", verbatim=verbatim)
    else:
        write_table(out, names, rows, types=types, verbatim=verbatim)
