"""Errors and notices for the user, and how to quote users' text in them safely."""

import re
import warnings
from collections.abc import Iterable, Sequence

# The error that a user can fix, and the notice that a user should see.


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


# Make a user's text safe to show: nothing in it may steer a terminal or reorder a page.

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)")


def visible(value: object) -> str:
    """Convert `value` to text, with control characters spelled out so that they cannot steer a terminal or a page."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def one_line(value: object, width: int | None = None) -> str:
    """Give `visible(value)` on a single line of at most `width` characters.

    A longer one ends in an ellipsis after its last whole word, unless that would lose most of the line.
    """
    line = " ".join(visible(value).split())
    if width is None or len(line) <= width:
        return line
    room = width - len("...")
    last_space = line.rfind(" ", room // 2, room + 1)
    return (line[:room] if last_space < 0 else line[:last_space].rstrip(".,;:")) + "..."
