"""Make a user's text safe to show: nothing in it may steer a terminal or reorder a page."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)")


def visible(value: object) -> str:
    """`value` as text, with control characters spelled out as in Python. Tabs and line breaks stay."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def one_line(value: object, width: int | None = None) -> str:
    """`visible(value)` on a single line, cut to `width` characters."""
    line = " ".join(visible(value).split())
    return line if width is None or len(line) <= width else line[: width - 3] + "..."
