"""Know a stock clause again, whatever its letter case, punctuation, numbers and personal details."""

import functools
import re

_MASK = r"\[(?:email|link|address|number|name)\]"
_PART = re.compile(rf"({_MASK})|(\d+)|[^\W\d_]+")
_NOT_A_LETTER = re.compile(r"[\W\d_]+")


def letters_of(clause: str) -> str:
    """The same for copies of a stock clause that differ in case, punctuation or numbers."""
    return _NOT_A_LETTER.sub("", clause).casefold()


def _pattern(clause: str) -> str:
    parts = (".{1,80}?" if part[1] else r"\d+" if part[2] else re.escape(part[0]) for part in _PART.finditer(clause))
    return r"[\W_]*".join(["", *parts, ""])


@functools.lru_cache(maxsize=16)
def any_of(lines: str) -> re.Pattern[str]:
    """It matches, in full, a copy of one of the clauses in `lines`."""
    return re.compile("|".join(_pattern(line) for line in lines.splitlines() if letters_of(line)) or "(?!)", re.I)
