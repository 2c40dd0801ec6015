"""Find personal details, so that they stay out of what a model stores.

Addresses and numbers are found by their form. Names are best effort: a word counts as one after a title or a
greeting, or if it is rare and only ever written with a capital. docs/your-data.md says what that misses.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from .markup import FILL, rendered

_NAME = r"\p{Lu}[\p{L}\p{M}]{1,40}(?:['\u2019-]\p{Lu}[\p{L}\p{M}]{1,40}){0,2}|\p{Lu}['\u2019]\p{Lu}[\p{L}\p{M}]{1,40}"
_PARTICLE = "(?:van|von|der|den|de|del|da|di|du|la|le|bin|al)"
_PARTICLES = rf"(?:{_PARTICLE} ){{0,2}}"
_NAMES = rf"(?:\p{{Lu}}\.? ){{0,2}}{_PARTICLES}(?:{_NAME})(?: (?:\p{{Lu}}\.? )?{_PARTICLES}(?:{_NAME})){{0,2}}"
_GAP = r"[^\S\n]{0,8}"
_STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|close|way|court|boulevard|blvd|place|terrace|crescent|gardens"
_FORMS = {
    "email": rf"(?<![\w.%+'-])[\w.%+'-]{{1,64}}+(?:{_GAP}@{_GAP}|%40|{_GAP}[(\[]at[)\]]{_GAP})"
    r"[\w-]{1,63}+(?:\.[\w-]{1,63})+"
    r"|(?<![\w.%+'-])[\w.%+'-]{0,64}+@\w[\w-]{1,63}",
    "link": r"(?i:https?://|www\.)[^\s<>\"']{1,2000}(?<![.,;:!?)])",
    "address": rf"\b\d{{1,5}}[a-zA-Z]?,? (?:(?:{_NAME}) ){{1,3}}(?i:{_STREET})\b"
    r"|\b[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}\b"
    r"|\b\p{Lu}\p{L}{2,30}(?:straße|strasse|str\.|weg|gasse|straat|gatan?|veien|vej) \d{1,4}[a-z]?\b",
}
_BY_FORM = regex.compile("|".join(f"(?P<{kind}>{form})" for kind, form in _FORMS.items()))
_WITH_A_DIGIT = r"\p{L}{0,12}\d[\p{L}\d]{0,40}"
_NUMBER = regex.compile(
    rf"(?<![\p{{L}}\d])[+(#]{{0,2}}(?:\p{{Lu}}{{1,6}}-)?{_WITH_A_DIGIT}"
    rf"(?:(?:[\s\p{{Pd}}()_*]{{1,4}}|[./,]| / | \. )(?:\p{{Lu}}{{4}}[ -])?{_WITH_A_DIGIT}){{0,20}}"
)
_AMOUNT = regex.compile(r"\d{1,3}(?:,\d{3}){1,2}(?:\.\d\d)?|\d{1,5}[.,]\d\d|(?:19|20)\d\d\W{1,3}(?:19|20)\d\d")
_BEFORE_A_SHORT_NUMBER = regex.compile(
    r"(?i)(?:\b(?:ending(?: in| with)?|ends (?:in|with)|digits|pin|cvv|cvc|ext|extension|account|acct|card|number|nr|"
    r"no\.|id|code|ref|reference|order|phone|tel)(?: is| are)?\W{0,3}|[*x\u2022]{2}\W?)$"
)
_MANY_DIGITS, _FEW_DIGITS = 5, 3

_TITLE = r"(?:(?i:mrs?|mx|herrn?|frau|mme|mlle|sra)|Ms|MS|Miss|MISS|Dr|DR|Prof|Sir|Madam|Monsieur|Madame|Señora?|Fru)"
_CUE = (
    r"(?i:my name is|my name's|name is|named|surname is|dear|regards|sincerely|faithfully|best wishes|grüße|grüßen|"
    r"hilsen|mvh|cordialement|saludos|signed|ask for|(?:name|surname|from|customer|attn|contact|agent):)"
)
_CUED = regex.compile(
    rf"\b(?:{_TITLE}\.?\s{{1,8}}|{_CUE}[,:]?\s{{1,8}}(?!{_TITLE}\b))(?P<name>{_NAMES})\b"
    r"|\b(?i:mrs?\.?|my name is|surname is) {1,8}(?!(?:and|or|not|the|is|on|in)\b)(?P<name>\p{Ll}{2,40})\b"
    rf"|(?:\n|\b(?i:thanks|thank you|cheers|best),| [-\u2013\u2014])\s{{0,8}}(?P<name>{_NAMES})\.?\s{{0,8}}\Z"
)
_WORD = regex.compile(rf"(?P<first>(?:[.!?:\n\"\u201c(\u2022*]|\s-)[\s\p{{P}}]{{0,200}}+)?(?P<word>{_NAME}|\p{{L}}+)")
_NO_NAMES = frozenset(
    "monday tuesday wednesday thursday friday saturday sunday january february march april may june july august "  # noqa: SIM905
    "september october november december christmas easter english mr mrs ms mx miss dr prof sir madam".split()
)
_WELL_KNOWN = 20
"""A word with a capital that is in this many texts is a brand or a place, unless a title shows it to be a name."""
_MOSTLY_CAPITALS = 0.2
"""Where more words than this have one, as German nouns do, a capital is no sign of a name."""
_TEXTS_READ, _CHARACTERS_READ = 50_000, 20_000_000
SEVERAL_TEXTS = 3


class Detail(NamedTuple):
    start: int
    end: int
    kind: str


def _numbers(text: str) -> Iterator[Detail]:
    for found in _NUMBER.finditer(text):
        digits, before = sum(map(str.isdigit, found[0])), text[max(found.start() - 24, 0) : found.start()]
        if digits >= _FEW_DIGITS and not _AMOUNT.fullmatch(found[0]):  # noqa: SIM102
            if digits >= _MANY_DIGITS or found[0][0] == "#" or _BEFORE_A_SHORT_NUMBER.search(before):
                yield Detail(found.start(), found.end(), "number")


def _by_form(text: str) -> Iterator[Detail]:
    yield from (Detail(found.start(), found.end(), found.lastgroup or "") for found in _BY_FORM.finditer(text))
    yield from _numbers(text)


@dataclasses.dataclass(frozen=True)
class Masker:
    """What a set of texts shows about its words, in lower case: how many `texts` hold each, and which are `names`.

    Without any, it still finds all that a single text gives away.
    """

    texts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    names: frozenset[str] = frozenset()
    ordinary: frozenset[str] = frozenset()
    """The words that may have a capital and still be no name."""
    capitals_tell: bool = False

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Masker":
        spread, lower, capital, cued = (collections.Counter[str]() for _ in range(4))
        seen, size = set[int](), 0
        for text in itertools.islice(texts, _TEXTS_READ):
            if hash(text) in seen:
                continue
            if (size := size + len(text)) > _CHARACTERS_READ:
                break
            seen.add(hash(text))
            shown = _BY_FORM.sub(" ", rendered(text).replace(FILL, ""))
            words = _WORD.findall(f"\n{shown}")
            spread.update({word.lower() for _, word in words})
            lower.update(word for _, word in words if word.islower())
            capital.update(word.lower() for first, word in words if not first and word.istitle() and len(word) > 1)
            cued.update(word.lower() for found in _CUED.finditer(shown) for word in found["name"].split())
        names = {word for word, count in cued.items() if lower[word] <= count and spread[word] <= _WELL_KNOWN * count}
        others = sum(count for word, count in capital.items() if word not in cued and word not in _NO_NAMES)
        ordinary = {word for word in spread if lower[word] > capital[word] or spread[word] >= _WELL_KNOWN}
        tell = others < _MOSTLY_CAPITALS * (lower.total() + others)
        if tell:
            names |= capital.keys() - ordinary
        return cls(spread, frozenset(names - _NO_NAMES), frozenset((ordinary - names) | _NO_NAMES), tell)

    def _names(self, text: str) -> Iterator[Detail]:
        for found in _CUED.finditer(text):
            if not set(found["name"].lower().split()) <= self.ordinary or regex.match(_TITLE, found[0]):
                yield Detail(found.start("name"), found.end("name"), "name")
        for found in _WORD.finditer(text) if self.texts else ():
            word, key = found["word"], found["word"].lower()
            within = found.start() and not found["first"]
            unheard_of = self.capitals_tell and within and word.istitle() and key not in self.ordinary
            if len(word) > 2 - word.istitle() and (key in self.names or unheard_of):
                yield Detail(found.start("word"), found.end("word"), "name")

    def details(self, text: str) -> list[Detail]:
        """In order and apart. They are looked for in the source of any HTML, and in what it shows."""
        found = [*_by_form(text), *self._names(shown := rendered(text))]
        if shown != text:  # Tags and entities can lie within a detail.
            kept = [piece.span() for piece in regex.finditer(rf"[^{FILL}\s]|\s+", shown)]
            closed = "".join(shown[start] for start, _ in kept)
            found += [
                Detail(kept[a][0], kept[b - 1][1], kind) for a, b, kind in (*_by_form(closed), *self._names(closed))
            ]
        joined: list[Detail] = []
        for detail in sorted(found, key=lambda detail: (detail.start, -detail.end)):
            if joined and detail.start < joined[-1].end + 2 * (detail.kind == joined[-1].kind == "name"):
                joined[-1] = joined[-1]._replace(end=max(detail.end, joined[-1].end))
            else:
                joined.append(detail)
        return joined

    def masked(self, text: str) -> str:
        return masked(text, self.details(text), 0, len(text))

    def is_rare(self, word: str) -> bool:
        return self.texts[word.lower()] < SEVERAL_TEXTS

    def has_rare_words(self, phrase: str) -> bool:
        return any(self.is_rare(word) for _, word in _WORD.findall(phrase))


def masked(text: str, details: Iterable[Detail], start: int, end: int) -> str:
    """`text[start:end]` with the kind of each of the text's `details` in its place, as in "call [number]"."""
    parts = []
    for detail in details:
        if detail.start < end and detail.end > start:
            parts += [text[start : detail.start], f"[{detail.kind}]" if detail.kind else " "]
            start = max(start, detail.end)
    return "".join(parts) + text[start:end]


def without_addresses(text: str) -> str:
    """What `text` shows, with a space for each address and number."""
    shown = rendered(text)
    return masked(shown, (detail._replace(kind="") for detail in sorted(_by_form(shown))), 0, len(shown))
