"""Mask personal details, so that they stay out of what a model stores. This module finds people's names.

A word with a capital may be a person, a product, a firm or a place. Three things decide: the words around it, how the
other texts use it, and whether it is a known name or a common English word. docs/your-data.md says what that misses.
"""

import collections
import dataclasses
import functools
import importlib
import itertools
import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from protolens_jax.data.splits import Examples, stratified_order
from protolens_jax.text.details import (
    NAME,
    NAMES,
    SEVERAL_TEXTS,
    PersonalDetail,
    find_details,
    masked,
    without_addresses,
)
from protolens_jax.text.markup import FILL, rendered
from protolens_jax.text.traits import FUNCTION_WORDS

_TITLE = r"(?:(?i:mrs?|mx|herrn?|frau|mme|mlle|sra)|Ms|MS|Miss|MISS|Dr|DR|Prof|Sir|Madam|Monsieur|Madame|Señora?|Fru)"
_AFTER_A_TITLE = regex.compile(
    rf"\b(?:{_TITLE}\.?|(?i:my name is|my name's|surname is|surname:))\s{{1,8}}(?!{_TITLE}\b)(?P<name>{NAMES})\b"
    r"|\b(?i:mrs?\.?|my name is|surname is) {1,8}(?!(?:and|or|not|the|is|on|in)\b)(?P<name>\p{Ll}{2,40})\b"
)
_MAY_HAVE_A_TITLE = re.compile(r"\b(?:[MDPSF]\w{1,7}\.?\s+[^\Wa-z]|(?i:mrs?|mx|herrn?|frau|mme|mlle|sra)\b)|(?i:name)")
_RUN = regex.compile(rf"(?<![\p{{L}}\p{{M}}])(?=\p{{Lu}}){NAMES}(?: (?:{NAME})){{0,5}}(?![\p{{L}}\d])")
_WORD = re.compile(r"[^\W\d_]+")
_BEFORE_A_PERSON = re.compile(
    r"(?:\b(?:name is|named|dear|hi|hello|regards|sincerely|faithfully|wishes|thanks|thank you|cheers|grüße|grüßen|"
    r"hilsen|mvh|cordialement|saludos|signed|ask for|asked for|(?:sent|written|posted|served|helped|signed) by|"
    r"(?:spoke|speak|talked|talk) (?:to|with)|manager|receptionist|waiter|waitress|agent|wife|husband|son|daughter|"
    r"friend|colleague)[,:]?|\b(?:name|from|customer|attn|contact):|\bbest,)\s{1,8}\Z"
)
_BEFORE_A_THING = re.compile(
    r"\b(?:the|an?|my|our|your|their|its|this|new|in|at|on|near|via|into|through|use[ds]?|using|install(?:ed)?|"
    r"play(?:ing)?|open|set up|visit(?:ed|ing)?) \Z"
)
_STARTS_A_SENTENCE = re.compile(r"(?:[.!?:\n\"\u201c(\u2022*]|\s-|\A)\W*\Z")
_FIRM_OR_PLACE = frozenset(
    "bank inc llc ltd corp co company group financial finance capital credit services auto motors insurance hotel inn "  # noqa: SIM905
    "resort suites cafe restaurant grill airport station park beach bay city county square street road avenue river "
    "lake island university college hospital museum center centre market store act".split()
)
_NO_NAMES = frozenset(
    "monday tuesday wednesday thursday friday saturday sunday january february march april may june july august "  # noqa: SIM905
    "september october november december christmas easter english mr mrs ms mx miss dr prof sir madam frau "
    "herr herrn madame monsieur fru".split()
)
# Frequencies are on the Zipf scale, where 3 is once in a million words of English, and 4 is ten times.
_COMMON = 3.7
"""A word that is this frequent is a name only if it is one of the usual English names."""
_UNCOMMON = 3.0
"""A word that is less frequent is taken for a name if few texts hold it and nothing shows it to be a thing."""
_UNHEARD_OF = 1.0
"""A word that is rarer than this is taken for a name even after a word such as "the"."""
_WELL_KNOWN = 20
"""A word with a capital that is in this many texts is a brand or a place, unless a title shows it to be a name."""
_FUNCTION_WORDS_OF_ENGLISH = 1 / 6
"""Texts with this share of function words are English, where a capital marks a proper noun."""
_MOSTLY_CAPITALS = 0.2
"""Where more words than this have one, as German nouns do, a capital is no sign of a name."""
_COMMON_WORDS = 20_000
"""This many of the commonest English words tell nothing of a text that holds one."""
_MOST_TEXTS = 50_000
"""How words are used is learned from at most this many texts, which bounds the time."""
_MOST_CHARACTERS = 20_000_000
"""It is learned from at most this much text, for the same reason."""


@functools.lru_cache(maxsize=100_000)
def frequency(word: str) -> float:
    """How common a word is in English, on the Zipf scale."""
    import wordfreq

    return float(wordfreq.zipf_frequency(word, "en"))


@functools.cache
def common_english_words() -> tuple[str, ...]:
    """The words that are too frequent to tell anything of a text that holds one."""
    import wordfreq

    return tuple(wordfreq.top_n_list("en", _COMMON_WORDS))


@functools.cache
def _listed_names(part: str) -> tuple[frozenset[str], frozenset[str]]:
    """The `first` or `last` names that Faker lists for the United States, and those for all its countries."""
    from faker.providers import person

    def of(locale: str) -> Iterator[str]:
        lists = vars(importlib.import_module(f"{person.__name__}.{locale}").Provider).items()
        for title, names in lists:
            if f"{part}_" in title and isinstance(names, tuple | list | dict):
                yield from (name.lower() for name in names if isinstance(name, str))

    locales = [module.name for module in pkgutil.iter_modules(person.__path__)]
    return frozenset(of("en_US")), frozenset(itertools.chain.from_iterable(map(of, locales)))


@functools.lru_cache(maxsize=100_000)
def _is_listed(word: str, *parts: str) -> bool:
    return any(word in _listed_names(part)[frequency(word) < _COMMON] for part in parts or ("first", "last"))


@functools.lru_cache(maxsize=100_000)
def _is_a_compound(word: str) -> bool:
    """Whether it joins common words, as the names of many firms and products do: "KeyBank", "ViewSonic"."""
    parts = re.findall("[A-Z]+[a-z]*", word)
    if len(parts) < 2 or _is_listed(parts[0].lower(), "first"):
        return False
    return all(len(part) > 2 and frequency(part.lower()) > _UNCOMMON for part in parts)


class _Run(NamedTuple):
    """Words in a row that have a capital, in lower case, and what the words before them suggest."""

    words: tuple[str, ...]
    after: str


def _runs(text: str) -> Iterator[tuple[_Run, list[tuple[int, int]]]]:
    """Each run, with the offsets of its words. Initials, words in capitals alone and particles are left out."""
    for found in _RUN.finditer(text):
        words = [word for word in _WORD.finditer(text, *found.span()) if word[0][0].isupper() and not word[0].isupper()]
        if not words or (len(words) == 1 and _is_a_compound(words[0][0])):
            continue
        before = text[max(words[0].start() - 24, 0) : words[0].start()].lower()
        signs_off = len(text) - found.end() < 4 and before.rstrip(" ").endswith(("\n", " -", "\u2013", "\u2014"))
        if signs_off or _BEFORE_A_PERSON.search(before):
            after = "person"
        else:
            after = "thing" if _BEFORE_A_THING.search(before) else "stop" if _STARTS_A_SENTENCE.search(before) else ""
        yield _Run(tuple(word[0].lower() for word in words), after), [word.span() for word in words]


def _titled(text: str) -> Iterator[regex.Match[str]]:
    return _AFTER_A_TITLE.finditer(text if _MAY_HAVE_A_TITLE.search(text) else "")


@dataclasses.dataclass(frozen=True)
class Masker:
    """Finds personal details. It knows how a set of texts uses each word, and without any it judges one text alone.

    Attributes:
        texts: How many hold each word.
        names: The words that name a person wherever they stand.
        ordinary: The words that may have a capital and still be no name.
        capitals_tell: Whether a capital within a sentence marks a proper noun.
    """

    texts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    names: frozenset[str] = frozenset()
    ordinary: frozenset[str] = _NO_NAMES
    capitals_tell: bool = True

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Masker":
        spread, written, titled = (collections.Counter[str]() for _ in range(3))
        runs, seen, size = collections.Counter[_Run](), set[int](), 0
        for text in itertools.islice(texts, _MOST_TEXTS):
            if hash(text) in seen:
                continue
            if (size := size + len(text)) > _MOST_CHARACTERS:
                break
            seen.add(hash(text))
            shown = (without_addresses if "@" in text or "://" in text else rendered)(text).replace(FILL, "")
            written.update(words := _WORD.findall(shown))
            spread.update(set(map(str.lower, words)))
            runs.update(run for run, _ in _runs(shown))
            titled.update(word.lower() for found in _titled(shown) for word in _WORD.findall(found["name"]))
        capital, thing = collections.Counter[str](), collections.Counter[str]()
        for run, count in runs.items():
            is_thing = run.after == "thing" or not _FIRM_OR_PLACE.isdisjoint(run.words)
            for at, word in enumerate(run.words):
                capital[word] += count * (at > 0 or run.after != "stop")
                thing[word] += count * is_thing
        # `written` keeps the letter case, so looking a word up there counts its uses in lower case.
        certain = {word for word, n in titled.items() if written[word] <= n and spread[word] <= _WELL_KNOWN * n}
        ordinary = {
            word
            for word, n in spread.items()
            if n >= _WELL_KNOWN
            or written[word] > capital[word]
            or (n >= SEVERAL_TEXTS and thing[word] > capital[word] / 10)
        }
        english = sum(written[word] for word in FUNCTION_WORDS) > _FUNCTION_WORDS_OF_ENGLISH * written.total()
        tell = english or capital.total() < _MOSTLY_CAPITALS * written.total() or len(seen) < SEVERAL_TEXTS
        first = cls(spread, frozenset(), frozenset(ordinary - certain) | _NO_NAMES, tell)
        found = {word for run in runs for word in itertools.compress(run.words, first._people(run))}
        names = {word for word in (certain | found) - first.ordinary if frequency(word) < _COMMON or _is_listed(word)}
        return dataclasses.replace(first, names=frozenset(names))

    def _could_be_a_name(self, word: str) -> bool:
        return word not in _NO_NAMES and (frequency(word) < _COMMON or _is_listed(word))

    def _is_a_name(self, word: str, after: str) -> bool:
        """Whether a word with a capital names a person, whatever other such words stand beside it."""
        if word in self.names:
            return after != "stop" or frequency(word) < _COMMON or _is_listed(word, "first")
        if word in self.ordinary or not self._could_be_a_name(word):
            return False
        if after == "person":
            return True
        if after == "stop" or not self.capitals_tell:
            return word in _listed_names("first")[0] and frequency(word) < _COMMON + 1
        if after == "thing":
            return frequency(word) < _UNHEARD_OF
        rarest = _UNHEARD_OF + 1 if not self.texts else _UNCOMMON if self.is_rare(word) else _UNHEARD_OF
        return _is_listed(word) or frequency(word) < rarest

    def _people(self, run: _Run) -> list[bool]:
        """Which words of a run name a person."""
        words = run.words
        if run.after != "person" and not _FIRM_OR_PLACE.isdisjoint(words):
            return [word in self.names and frequency(word) < _COMMON for word in words]
        within = "" if run.after == "stop" else run.after
        found = [self._is_a_name(word, within if at else run.after) for at, word in enumerate(words)]
        if run.after == "person" and found[0]:  # A surname may be any word.
            return [own or (at < 3 and words[at] not in self.ordinary) for at, own in enumerate(found)]
        for at, (word, following) in enumerate(itertools.pairwise(words)):
            if not (self._could_be_a_name(word) and self._could_be_a_name(following)):
                # In "Bill Pay" and "Grace Period", the first word is part of a term.
                found[at] &= word in self.names or frequency(word) < _COMMON or run.after == "person"
            elif max(self.texts[word], self.texts[following]) < _WELL_KNOWN or found[at] or found[at + 1]:
                full_name = run.after != "thing" and _is_listed(word, "first") and following not in self.ordinary
                found[at : at + 2] = [found[at] or found[at + 1] or full_name] * 2
        return found

    def _names(self, text: str) -> Iterator[PersonalDetail]:
        for found in _titled(text):
            if set(found["name"].lower()) - {"x", " "}:  # "XXXX" has been masked already.
                yield PersonalDetail(found.start("name"), found.end("name"), "name")
        for run, spans in _runs(text):
            for named, group in itertools.groupby(zip(self._people(run), spans, strict=True), lambda pair: pair[0]):
                if named:
                    own = [span for _, span in group]
                    yield PersonalDetail(own[0][0], own[-1][1], "name")
        for word in _WORD.finditer(text) if self.names else ():
            if not word[0].istitle() and word[0].lower() in self.names and frequency(word[0].lower()) < _UNCOMMON:
                yield PersonalDetail(*word.span(), "name")

    def details(self, text: str) -> list[PersonalDetail]:
        """The text's names, addresses and numbers, in order and apart."""
        return find_details(text, self._names)

    def masked(self, text: str) -> str:
        return masked(text, self.details(text), 0, len(text))

    def is_rare(self, word: str) -> bool:
        return self.texts[word.lower()] < SEVERAL_TEXTS

    def has_rare_words(self, phrase: str) -> bool:
        return any(map(self.is_rare, _WORD.findall(phrase)))


def masker_of(rows: Examples, more_texts: Sequence[str] = ()) -> Masker:
    return Masker.of(itertools.chain(rows.take(stratified_order(rows.labels, 0)).texts, more_texts))
