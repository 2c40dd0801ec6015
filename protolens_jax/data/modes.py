"""Keep what is written no more open than what it was made from. These are POSIX modes, so Windows is left alone."""

import contextlib
import contextvars
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_GROUP = 0o070
"""The bits of a POSIX mode for the group."""
_OTHERS = 0o007
"""Those for all other users."""
_CLOSED = contextvars.ContextVar("closed", default=0)


def _shut_out(found: os.stat_result, needed: int, group: int) -> int:
    """The bits for those who lack the `needed` right to a file, if what is written will belong to `group`."""
    others = bool(found.st_mode & needed)
    ours = bool(found.st_mode & needed << 3) if found.st_gid == group else others
    return (0 if ours else _GROUP) | (0 if others else _OTHERS)


def mode_bits_to_clear(inputs: Iterable[Path], out: Path | None) -> int:
    """The bits of a mode that would let someone read `out` who cannot read one of `inputs`. `-` is standard input."""
    if os.name != "posix":
        return 0
    around = list((out or Path("out")).resolve().parents)
    folder = next(path for path in around if path.exists()).stat()
    group = folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()
    bits = 0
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
def restricted_modes(bits: int) -> Iterator[None]:
    """Clear these bits from the mode of everything that is written within the block."""
    token = _CLOSED.set(_CLOSED.get() | bits)
    umask = os.umask(0o077)  # Only setting the mask reads it.
    os.umask(umask | bits)
    try:
        yield
    finally:
        os.umask(umask)
        _CLOSED.reset(token)


def cleared_mode_bits() -> int:
    return _CLOSED.get()


def restrict_stdout() -> None:
    """Apply `cleared_mode_bits` to a file that the shell has opened for us."""
    with contextlib.suppress(OSError, ValueError):
        found = os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(found.st_mode) and found.st_mode & cleared_mode_bits():
            os.fchmod(sys.stdout.fileno(), found.st_mode & ~cleared_mode_bits())


def private_folder(folder: Path) -> Path:
    """Make `folder` if need be, for its owner alone. Its parent is private too, unless it was there before."""
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    if folder.stat().st_mode & (_GROUP | _OTHERS):
        folder.chmod(0o700)
    return folder
