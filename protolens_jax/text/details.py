"""Personal details that have a form of their own, their masks, and stock clauses that hold such masks."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import regex

from .markup import FILL, rendered
from .traits import FUNCTION_WORDS

# Find the personal details that have a form of their own: mail and street addresses, links and long numbers.

NAME = r"\p{Lu}[\p{L}\p{M}]{1,40}(?:['\u2019-]\p{Lu}[\p{L}\p{M}]{1,40}){0,2}|\p{Lu}['\u2019]\p{Lu}[\p{L}\p{M}]{1,40}"
_PARTICLES = "(?:(?:van|von|der|den|de|del|da|di|du|la|le|bin|al) ){0,2}"
NAMES = rf"(?:\p{{Lu}}\.? ){{0,2}}{_PARTICLES}(?:{NAME})(?: (?:\p{{Lu}}\.? )?{_PARTICLES}(?:{NAME})){{0,2}}"
"""The form of a person's name: up to three words with a capital, and any initials and particles."""
_GAP = r"[^\S\n]{0,8}"
_STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|close|way|court|boulevard|blvd|place|terrace|crescent|gardens"
FORMS = {
    "email": rf"(?<![\w.%+'-])[\w.%+'-]{{1,64}}+(?:{_GAP}@{_GAP}|%40|{_GAP}[(\[]at[)\]]{_GAP})"
    r"[\w-]{1,63}+(?:\.[\w-]{1,63}){1,8}"
    r"|(?<![\w.%+'-])[\w.%+'-]{0,64}+@\w[\w-]{1,63}",
    "link": r"(?i:https?://|www\.)[^\s<>\"']{1,2000}(?<![.,;:!?)])",
    "address": rf"\b\d{{1,5}}[a-zA-Z]?,? (?:(?:{NAME}) ){{1,3}}(?i:{_STREET})\b"
    r"|\b[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}\b"
    r"|\b\p{Lu}\p{L}{2,30}(?:straße|strasse|str\.|weg|gasse|straat|gatan?|veien|vej) \d{1,4}[a-z]?\b",
}
_BY_FORM = regex.compile("|".join(f"(?P<{kind}>{form})" for kind, form in FORMS.items()))
_MAY_HAVE_A_FORM = regex.compile(r"[\d@]|://|(?i:www\.)|at[)\]]")
_WITH_A_DIGIT = r"\p{L}{0,12}+\d[\p{L}\d]{0,40}+"
NUMBER = (
    rf"[+(#]{{0,2}}(?:\p{{Lu}}{{1,6}}-)?{_WITH_A_DIGIT}"
    rf"(?:(?:[\s\p{{Pd}}()_*]{{1,4}}|[./,]| / | \. )(?:\p{{Lu}}{{4}}[ -])?{_WITH_A_DIGIT}){{0,20}}"
)
_NUMBER = regex.compile(rf"(?<![\p{{L}}\d]){NUMBER}")
_AMOUNT = regex.compile(r"\d{1,3}(?:,\d{3}){1,2}(?:\.\d\d)?|\d{1,5}[.,]\d\d|(?:19|20)\d\d\W{1,3}(?:19|20)\d\d")
_BEFORE_A_SHORT_NUMBER = regex.compile(
    r"(?i)(?:\b(?:ending(?: in| with)?|ends (?:in|with)|digits|pin|cvv|cvc|ext|extension|account|acct|card|number|nr|"
    r"no\.|id|code|ref|reference|order|phone|tel)(?: is| are)?\W{0,3}|[*x\u2022]{2}\W?)$"
)
_MANY_DIGITS = 5
"""A number of this many digits identifies something, unless it is an amount."""
_FEW_DIGITS = 3
"""A number of this many digits does so after a word such as "account"."""
SEVERAL_TEXTS = 3
"""A word that fewer texts hold is rare, and could tell who wrote them."""


class PersonalDetail(NamedTuple):
    start: int
    end: int
    kind: str


def _numbers(text: str) -> Iterator[PersonalDetail]:
    """Find the numbers that could identify someone, such as those of a phone or an account."""
    for found in _NUMBER.finditer(text):
        digits, before = sum(map(str.isdigit, found[0])), text[max(found.start() - 24, 0) : found.start()]
        if digits >= _FEW_DIGITS and not _AMOUNT.fullmatch(found[0]):  # noqa: SIM102
            if digits >= _MANY_DIGITS or found[0][0] == "#" or _BEFORE_A_SHORT_NUMBER.search(before):
                yield PersonalDetail(found.start(), found.end(), "number")


def _by_form(text: str) -> Iterator[PersonalDetail]:
    if _MAY_HAVE_A_FORM.search(text):
        yield from (
            PersonalDetail(found.start(), found.end(), found.lastgroup or "") for found in _BY_FORM.finditer(text)
        )
        yield from _numbers(text)


def find_details(text: str, names: Callable[[str], Iterable[PersonalDetail]] = lambda _: ()) -> list[PersonalDetail]:
    """Find a text's personal details, in order and without overlaps.

    `names` finds people's names. Both the source of any HTML and the text that it shows are searched.
    """
    found = [*_by_form(text), *names(shown := rendered(text))]
    if shown != text:  # Tags and entities can lie within a detail.
        kept = [piece.span() for piece in regex.finditer(rf"[^{FILL}\s]|\s+", shown)]
        closed = "".join(shown[start] for start, _ in kept)
        found += [
            PersonalDetail(kept[a][0], kept[b - 1][1], kind) for a, b, kind in (*_by_form(closed), *names(closed))
        ]
    joined: list[PersonalDetail] = []
    for detail in sorted(found, key=lambda detail: (detail.start, -detail.end)):
        if joined and detail.start < joined[-1].end + 2 * (detail.kind == joined[-1].kind == "name"):
            joined[-1] = joined[-1]._replace(end=max(detail.end, joined[-1].end))
        else:
            joined.append(detail)
    return joined


def mask_of(detail: PersonalDetail) -> str:
    return f"[{detail.kind}]" if detail.kind else " "


def masked(text: str, details: Iterable[PersonalDetail], start: int, end: int) -> str:
    """Give `text[start:end]` with a mask in place of each personal detail, as in "call [number]"."""
    parts = []
    for detail in details:
        if detail.start < end and detail.end > start:
            parts += [text[start : detail.start], mask_of(detail)]
            start = max(start, detail.end)
    return "".join(parts) + text[start:end]


def masked_in_place(
    text: str, details: Iterable[PersonalDetail], edges: np.ndarray
) -> tuple[str, Callable[[np.ndarray], np.ndarray]]:
    """Mask a text, and give a function that moves offsets from the original into the masked one.

    A detail that crosses one of `edges` is masked in parts.
    """
    cuts, parts = np.unique(edges), list[PersonalDetail]()
    for start, end, kind in details:
        within = [start, *cuts[np.searchsorted(cuts, start, "right") : np.searchsorted(cuts, end)].tolist(), end]
        parts += [PersonalDetail(a, b, kind) for a, b in itertools.pairwise(within) if text[a:b].strip()]
    ends = np.array([part.end for part in parts], np.intp)
    growth = np.cumsum([0, *(len(mask_of(part)) - (part.end - part.start) for part in parts)])
    return masked(text, parts, 0, len(text)), lambda offsets: offsets + growth[np.searchsorted(ends, offsets, "right")]


def without_addresses(text: str) -> str:
    """Give what `text` shows, with a space in place of each address and number."""
    shown = rendered(text)
    return masked(shown, (detail._replace(kind="") for detail in sorted(_by_form(shown))), 0, len(shown))


# Know a stock clause again, whatever its letter case, punctuation, numbers and personal details.

_PART = re.compile(r"\[(email|link|address|number|name)\]|(\d+)|[^\W\d_]+")
_NOT_A_LETTER = re.compile(r"[\W\d_]+")
_NO_NAME = rf"(?!(?i:{'|'.join(sorted(FUNCTION_WORDS))}|anyway|again|much)\b)"
_KINDS = {**FORMS, "number": NUMBER, "name": _NO_NAME + NAMES}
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
    return regex.compile("|".join(_pattern(line) for line in lines.splitlines() if letters_of(line)) or "(?!)")
