"""Know a stock clause again, whatever its letter case, punctuation, numbers and personal details."""

import functools
import itertools
import re

import regex

from .details import FORMS, NAMES, NUMBER
from .traits import FUNCTION_WORDS

_PART = re.compile(r"\[(email|link|address|number|name)\]|(\d+)|[^\W\d_]+")
_NOT_A_LETTER = re.compile(r"[\W\d_]+")
_NO_NAME = rf"(?!(?i:{'|'.join(sorted(FUNCTION_WORDS))}|anyway|again|much)\b)"
_KINDS = {**FORMS, "number": NUMBER, "name": _NO_NAME + NAMES}
"""What each mask may stand for. A name has a capital, so "Thanks, [name]" is not "Thanks for nothing"."""


def letters_of(clause: str) -> str:
    """The same for copies of a stock clause that differ in case, punctuation or numbers."""
    return _NOT_A_LETTER.sub("", clause).casefold()


def _pattern(clause: str) -> str:
    parts = []
    for (mask, digits), run in itertools.groupby(_PART.finditer(clause), lambda part: (part[1], bool(part[2]))):
        if mask or digits:
            # Nothing is given back once it has matched, so the time does not grow with the number of masks.
            kind = mask or "number"
            parts.append(rf"(?:[^\w\[]*?(?>\[{kind}\]|{_KINDS[kind]})){{1,{len(list(run))}}}+")
        else:
            parts += [rf"[\W_]*+(?i:{regex.escape(part[0])})" for part in run]
    return "".join(parts) + r"[\W_]*+"


@functools.lru_cache(maxsize=16)
def any_of(lines: str) -> regex.Pattern[str]:
    """It matches, in full, a copy of one of the clauses in `lines`."""
    return regex.compile("|".join(_pattern(line) for line in lines.splitlines() if letters_of(line)) or "(?!)")
