"""Write a file or a folder so that it appears whole or not at all, and leave nothing temporary behind."""

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from protolens_jax.errors import ProtoLensError

_SCRATCH: set[Path] = set()
_CHANGING = threading.RLock()
"""Held while a scratch folder is made or a draft is put in place, so that `abandon` sees neither half done."""


def new_scratch(prefix: str = "protolens-", parent: Path | None = None) -> Path:
    """A private temporary folder, for `remove_scratch` or `abandon` to remove."""
    with _CHANGING:
        _SCRATCH.add(folder := Path(tempfile.mkdtemp(prefix=prefix, dir=parent)))
    return folder


def remove_scratch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _SCRATCH.discard(folder)


def abandon() -> None:
    """For a process that is about to end: remove every scratch folder, and let no draft be put in place."""
    _CHANGING.acquire()
    for folder in list(_SCRATCH) * 3:  # Another thread may still be adding a file.
        remove_scratch(folder)


def is_stream(target: Path) -> bool:
    """Whether `target` is a pipe, a device or an open descriptor such as /dev/stdout, wherever that leads."""
    if not target.exists():
        return False
    while target.is_symlink() and target.parent.resolve().name != "fd":
        target = target.parent / target.readlink()
    descriptor = target.parent.resolve().name == "fd" and target.parent.resolve().parts[1] in ("dev", "proc")
    return descriptor or not (target.is_file() or target.is_dir())


def check_writable(target: Path) -> None:
    """Refuse now a place that `atomically` would fail to write after the work is done."""
    if Path(os.path.realpath(target)).is_symlink():
        raise ProtoLensError(f"Cannot write {target}: it is a link that leads back to itself.")
    parent = next((folder for folder in target.resolve().parents if folder.exists()), target)
    if not (is_stream(target) or (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK))):
        raise ProtoLensError(f"Cannot write {target}: {parent} is not a folder that you can write to.")


def _like(old: Path, new: Path) -> None:
    if old.exists():
        with contextlib.suppress(OSError, LookupError):  # Only a member may keep a group.
            shutil.chown(new, group=old.stat().st_gid) if hasattr(os, "chown") else None
        shutil.copymode(old, new)


def _put_in_place(draft: Path, target: Path, check: Callable[[], None]) -> None:
    for path in draft.iterdir() if draft.is_dir() else [draft]:
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        _like(target / path.relative_to(draft), path)
    old = draft.with_name(f"{draft.name}.old")
    with _CHANGING:
        try:
            if draft.is_dir() and target.is_dir():
                check()
                _like(target, draft)
                target.rename(old)  # A folder cannot be renamed over another.
            draft.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


@contextlib.contextmanager
def atomically(target: Path, check: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """A path to write, which replaces `target` and takes its mode if the block succeeds. A stream is appended to.

    `check` may raise at the last moment, to keep a folder that is there.
    """
    if not (stream := is_stream(target)):
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
    scratch = new_scratch(f".{target.name[:40]}.", None if stream else target.parent)
    try:
        yield (draft := scratch / f"draft{target.suffix}")
        if stream:
            with draft.open("rb") as source, target.open("ab") as sink:
                shutil.copyfileobj(source, sink)
        else:
            _put_in_place(draft, target, check)
    finally:
        remove_scratch(scratch)


def write_text(target: Path, text: str) -> None:
    with atomically(target) as draft:
        draft.write_text(text, encoding="utf-8")
