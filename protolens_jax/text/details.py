"""Personal details that have a form of their own, such as mail addresses and long numbers, and the masks of all."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import regex

from .markup import FILL, rendered

_GAP = r"[^\S\n]{0,8}"
FORMS = {
    "email": rf"(?<![\w.%+'-])[\w.%+'-]{{1,64}}+(?:{_GAP}@{_GAP}|%40|{_GAP}[(\[]at[)\]]{_GAP})"
    r"[\w-]{1,63}+(?:\.[\w-]{1,63}){1,8}"
    r"|(?<![\w.%+'-])[\w.%+'-]{0,64}+@\w[\w-]{1,63}",
    "link": r"(?i:https?://|www\.)[^\s<>\"']{1,2000}(?<![.,;:!?)])",
    "address": r"\b[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}\b",  # A British postcode.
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


def _find_numbers(text: str) -> Iterator[PersonalDetail]:
    """Find the numbers that could identify someone, such as those of a phone or an account."""
    for found in _NUMBER.finditer(text):
        digits = sum(map(str.isdigit, found[0]))
        if digits < _FEW_DIGITS or _AMOUNT.fullmatch(found[0]):
            continue
        before = text[max(found.start() - 24, 0) : found.start()]
        if digits >= _MANY_DIGITS or found[0][0] == "#" or _BEFORE_A_SHORT_NUMBER.search(before):
            yield PersonalDetail(found.start(), found.end(), "number")


def _find_by_form(text: str) -> Iterator[PersonalDetail]:
    if _MAY_HAVE_A_FORM.search(text):
        yield from (
            PersonalDetail(found.start(), found.end(), found.lastgroup or "") for found in _BY_FORM.finditer(text)
        )
        yield from _find_numbers(text)


def details_by_form(text: str, shown: str) -> Iterator[PersonalDetail]:
    """Find the details that have a fixed form, both in the source of any HTML and in the text that is `shown` of it."""
    yield from _find_by_form(text)
    if shown != text:  # Tags and entities can lie within a detail.
        kept = [piece.span() for piece in regex.finditer(rf"[^{FILL}\s]|\s+", shown)]
        closed = "".join(shown[start] for start, _ in kept)
        for start, end, kind in _find_by_form(closed):
            yield PersonalDetail(kept[start][0], kept[end - 1][1], kind)


def join_details(found: Iterable[PersonalDetail]) -> list[PersonalDetail]:
    """Put details in order, and make one of any that overlap. It has the kind of the one that starts first."""
    joined: list[PersonalDetail] = []
    for detail in sorted(found, key=lambda detail: (detail.start, -detail.end)):
        if joined and detail.start < joined[-1].end:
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
    cuts = np.unique(edges)
    parts: list[PersonalDetail] = []
    for start, end, kind in details:
        inner_cuts = cuts[np.searchsorted(cuts, start, "right") : np.searchsorted(cuts, end)]
        bounds = [start, *inner_cuts.tolist(), end]
        parts += [PersonalDetail(a, b, kind) for a, b in itertools.pairwise(bounds) if text[a:b].strip()]
    ends = np.array([part.end for part in parts], np.intp)
    added_lengths = [len(mask_of(part)) - (part.end - part.start) for part in parts]
    growth = np.cumsum([0, *added_lengths])

    def move(offsets: np.ndarray) -> np.ndarray:
        return offsets + growth[np.searchsorted(ends, offsets, "right")]

    return masked(text, parts, 0, len(text)), move


def without_addresses(text: str) -> str:
    """Give what `text` shows, with a space in place of each address and number."""
    shown = rendered(text)
    blanks = [detail._replace(kind="") for detail in sorted(_find_by_form(shown))]
    return masked(shown, blanks, 0, len(shown))
