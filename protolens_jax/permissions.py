"""Keep what is written no more open than what it was made from. These are POSIX modes, so Windows is left alone."""

import contextlib
import contextvars
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_GROUP, _OTHERS = 0o070, 0o007
_CLOSED = contextvars.ContextVar("closed", default=0)


def _shut_out(found: os.stat_result, needed: int, group: int) -> int:
    """The bits for those who lack the `needed` right to a file, if what is written will belong to `group`."""
    others = bool(found.st_mode & needed)
    ours = bool(found.st_mode & needed << 3) if found.st_gid == group else others
    return _GROUP * (not ours) | _OTHERS * (not others)


def bits_to_close(inputs: Iterable[Path], out: Path | None) -> int:
    """The bits of a mode that would let someone read `out` who cannot read one of `inputs`. `-` is standard input."""
    if os.name != "posix":
        return 0
    around = list((out or Path("out")).resolve().parents)
    folder = next(path for path in around if path.exists()).stat()
    group, bits = folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid(), 0
    for source in inputs:
        with contextlib.suppress(OSError):  # Whatever reads it says what is wrong.
            if str(source) == "-":
                bits |= _shut_out(os.fstat(sys.stdin.fileno()), stat.S_IROTH, group)
                continue
            for path in [source, *source.glob("*"), *source.glob("*/*")] if source.is_dir() else [source]:
                bits |= _shut_out(path.stat(), stat.S_IROTH, group)
            for parent in set(source.resolve().parents) - set(around):
                bits |= _shut_out(parent.stat(), stat.S_IXOTH, group)
    return bits


@contextlib.contextmanager
def closing(bits: int) -> Iterator[None]:
    """Within this, nothing that is written gets these bits."""
    umask, token = os.umask(0o077), _CLOSED.set(_CLOSED.get() | bits)
    os.umask(umask | bits)
    try:
        yield
    finally:
        os.umask(umask)
        _CLOSED.reset(token)


def closed_bits() -> int:
    return _CLOSED.get()


def close_stdout() -> None:
    """Apply `closed_bits` to a file that the shell has opened for us."""
    with contextlib.suppress(OSError, ValueError):
        found = os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(found.st_mode) and found.st_mode & closed_bits():
            os.fchmod(sys.stdout.fileno(), found.st_mode & ~closed_bits())


def private_folder(folder: Path) -> Path:
    """`folder`, made if need be, for its owner alone. So is its parent, unless that was there before."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    if folder.stat().st_mode & (_GROUP | _OTHERS):
        folder.chmod(0o700)
    return folder
