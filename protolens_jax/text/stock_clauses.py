"""Know a clause that a model ignores again, whatever its letter case, punctuation, numbers and personal details.

These patterns mask nothing. They decide which words a stored model skips, so they are part of its `windows.rules`.
"""

import functools
import itertools
import re

import regex

from .details import FORMS, NUMBER
from .traits import FUNCTION_WORDS

_PART = re.compile(r"\[(email|link|address|number|name)\]|(\d+)|[^\W\d_]+")
_NOT_A_LETTER = re.compile(r"[\W\d_]+")
_NO_NAME = rf"(?!(?i:{'|'.join(sorted(FUNCTION_WORDS))}|anyway|again|much)\b)"
_WORD = r"\p{Lu}[\p{L}\p{M}]{1,40}(?:['\u2019-]\p{Lu}[\p{L}\p{M}]{1,40}){0,2}|\p{Lu}['\u2019]\p{Lu}[\p{L}\p{M}]{1,40}"
_PARTICLES = "(?:(?:van|von|der|den|de|del|da|di|du|la|le|bin|al) ){0,2}"
_NAME = rf"(?:\p{{Lu}}\.? ){{0,2}}{_PARTICLES}(?:{_WORD})(?: (?:\p{{Lu}}\.? )?{_PARTICLES}(?:{_WORD})){{0,2}}"
_STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|close|way|court|boulevard|blvd|place|terrace|crescent|gardens"
_ADDRESS = (
    rf"\b\d{{1,5}}[a-zA-Z]?,? (?:(?:{_WORD}) ){{1,3}}(?i:{_STREET})\b|{FORMS['address']}"
    r"|\b\p{Lu}\p{L}{2,30}(?:straße|strasse|str\.|weg|gasse|straat|gatan?|veien|vej) \d{1,4}[a-z]?\b"
)
_KINDS = {**FORMS, "address": _ADDRESS, "number": NUMBER, "name": _NO_NAME + _NAME}
"""What each mask may stand for. A name has a capital, so "Thanks, [name]" is not "Thanks for nothing"."""


def letters_of(clause: str) -> str:
    """Reduce a clause to its letters, so that copies which differ in case, punctuation or numbers are equal."""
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
    """Compile a pattern whose full match is a copy of any of the clauses in `lines`."""
    patterns = [_pattern(line) for line in lines.splitlines() if letters_of(line)]
    matches_nothing = "(?!)"
    return regex.compile("|".join(patterns) or matches_nothing)
