"""Make a user's text safe to show: nothing in it may steer a terminal or reorder a page."""

import re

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
