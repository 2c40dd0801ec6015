"""The error that a user can fix, and the notice that a user should see."""

import warnings
from collections.abc import Iterable, Sequence


class ProtoLensError(ValueError):
    """Bad input or a bad setting. Commands print the message alone, without a traceback."""


class ProtoLensWarning(UserWarning):
    """The work went on, but not quite as asked."""


class StoppedError(Exception):
    """Training was asked to stop, and has saved its progress."""


def listing(items: Sequence[object], limit: int = 10) -> str:
    """The first items for a message, and how many more there are."""
    shown = ", ".join(repr(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def first_line(error: BaseException) -> str:
    """The gist of a library's error, to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def notify(notices: Iterable[str]) -> None:
    """Issue each notice as a `ProtoLensWarning`."""
    for notice in notices:
        warnings.warn(notice, ProtoLensWarning, stacklevel=4)
