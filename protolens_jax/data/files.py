"""Write a file or a folder so that it appears whole or not at all, and leave nothing temporary behind."""

import contextlib
import os
import re
import shutil
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock

from protolens_jax.data.modes import cleared_mode_bits
from protolens_jax.runtime.errors import ProtoLensError

_PREFIX = ".protolens-draft-"
_SCRATCH: dict[Path, filelock.BaseFileLock] = {}
_CHANGING = threading.RLock()
"""Held while a scratch folder is made or a draft is put in place, so that `abandon` sees neither half done."""


def _put_back(scratch: Path) -> None:
    """Restore a folder that was moved aside for a draft, if the draft never took its place."""
    for old in scratch.glob("old/*"):
        if not (scratch.parent / old.name).exists():
            old.rename(scratch.parent / old.name)


def _sweep(parent: Path) -> None:
    """Remove what killed processes left here. A living one holds its folder's lock."""
    for marker in parent.glob(f"{_PREFIX}*/locked"):
        with contextlib.suppress(OSError, NotImplementedError):  # It is in use, or another user's.
            if not hasattr(os, "getuid") or marker.parent.lstat().st_uid == os.getuid():
                with filelock.FileLock(marker.with_name("lock"), timeout=0):
                    _put_back(marker.parent)
                shutil.rmtree(marker.parent)


def new_scratch(parent: Path | None = None) -> Path:
    """A private temporary folder, for `remove_scratch` or `abandon` to remove."""
    parent = parent or Path(tempfile.gettempdir())
    _sweep(parent)
    folder = parent / f"{_PREFIX}{uuid.uuid4().hex[:12]}"
    with _CHANGING:
        # On Windows, 0o700 gives an access list for the owner alone, and a draft would take that with it.
        folder.mkdir(0o777 if os.name == "nt" else 0o700)
        _SCRATCH[folder] = lock = filelock.FileLock(folder / "lock", timeout=0, thread_local=False)
        with contextlib.suppress(OSError, NotImplementedError):  # Where nothing can be locked, nothing is swept.
            lock.acquire()
            (folder / "locked").touch()
    return folder


def remove_scratch(folder: Path) -> None:
    if lock := _SCRATCH.pop(folder, None):
        lock.release()
    shutil.rmtree(folder, ignore_errors=True)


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


def check_local(target: Path | str) -> None:
    """Refuse an address such as gs://bucket/x, which would become a local folder named "gs:"."""
    if scheme := re.match(r"([A-Za-z][\w+.-]+):(?:[/\\]|$)", str(target)):
        raise ProtoLensError(
            f"Cannot write to a {scheme[1]}:// address. Give a path on this machine, and copy the result from there."
        )


def check_writable(target: Path) -> None:
    """Refuse now a place that `atomically` would fail to write after the work is done."""
    check_local(target)
    if Path(os.path.realpath(target)).is_symlink():
        raise ProtoLensError(f"Cannot write {target}: it is a link that leads back to itself.")
    parent = next((folder for folder in target.resolve().parents if folder.exists()), target)
    if not (is_stream(target) or (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK))):
        raise ProtoLensError(f"Cannot write {target}: {parent} is not a folder that you can write to.")


def _copy_mode(old: Path, new: Path) -> None:
    if old.exists():
        with contextlib.suppress(OSError, LookupError):  # Only a member may keep a group.
            if hasattr(os, "chown"):
                shutil.chown(new, group=old.stat().st_gid)
        new.chmod(old.stat().st_mode & ~cleared_mode_bits())


def _put_in_place(draft: Path, target: Path, check: Callable[[], None]) -> None:
    for path in draft.iterdir() if draft.is_dir() else [draft]:
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        _copy_mode(target / path.relative_to(draft), path)
    with _CHANGING:
        try:
            if draft.is_dir() and target.is_dir():
                check()
                _copy_mode(target, draft)
                aside = draft.with_name("old")
                aside.mkdir()
                target.rename(aside / target.name)  # A folder cannot be renamed over another.
            draft.replace(target)
        finally:
            _put_back(draft.parent)


@contextlib.contextmanager
def atomically(target: Path, check: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Yield a path to write, which replaces `target` if the block succeeds. A stream is appended to instead.

    `check` may raise at the last moment, to keep a folder that is there.
    """
    stream = is_stream(target)
    if not stream:
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
    scratch = new_scratch(None if stream else target.parent)
    try:
        draft = scratch / f"draft{target.suffix}"
        yield draft
        if stream:
            with draft.open("rb") as source, target.open("ab") as sink:
                shutil.copyfileobj(source, sink)
        else:
            _put_in_place(draft, target, check)
    finally:
        remove_scratch(scratch)


@contextlib.contextmanager
def all_or_none(targets: Sequence[Path]) -> Iterator[list[Path]]:
    """Write several files as `atomically` does. None is replaced until all are written."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(atomically(target)) for target in targets]
        with _CHANGING:  # A signal must not end the process between two of the renamings.
            stack.close()


def write_text(target: Path, text: str) -> None:
    with atomically(target) as draft:
        draft.write_text(text, encoding="utf-8")
