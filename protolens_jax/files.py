"""Write a file or a folder so that it appears whole or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from protolens_jax.errors import ProtoLensError


def check_writable(target: Path) -> None:
    """Refuse now a place that `atomically` would fail to write after the work is done."""
    parent = next(folder for folder in target.resolve().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise ProtoLensError(f"Cannot write {target}: {parent} is not a folder that you can write to.")


@contextlib.contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """A path to write, which replaces `target` if the block succeeds."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    draft, old = scratch / target.name, scratch / f"{target.name}.old"
    try:
        yield draft
        for path in draft.iterdir() if draft.is_dir() else [draft]:
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        if draft.is_dir() and target.is_dir():
            target.rename(old)  # A folder cannot be renamed over another.
        draft.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(target: Path, text: str) -> None:
    with atomically(target) as draft:
        draft.write_text(text, encoding="utf-8")
