"""Subjects, each of which is a name and some words, and which of them a clause names."""

import collections
import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from protolens_jax.data.header import Wanted
from protolens_jax.data.tables import Table
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.values import is_blank
from protolens_jax.text.display import one_line

GENERAL = "general"
"""The subject of a clause that names none."""
QUALITIES = {
    "noise": "noise noisy loud loudly quiet soundproofing",
    "cleanliness": "cleanliness clean dirty filthy spotless immaculate stain stained dusty mold moldy mould grimy",
    "smell": "smell smelled smelly smelt odor odour stink stank stench musty",
    "price": "price priced overpriced expensive inexpensive pricey pricy affordable",
    "comfort": "comfort comfortable comfy uncomfortable cozy cosy",
    "speed": "slow slowly quick prompt promptly speedy",
    "friendliness": "friendly unfriendly rude rudely polite courteous",
    "taste": "taste tasted tasty tasteless delicious bland flavor flavour flavorful yummy",
}
"""Subjects that people mostly give as adjectives. A model wrote the lists."""
_ADJECTIVES = frozenset(" ".join(QUALITIES.values()).split())
MAX_SUBJECTS = 1000
_LONGEST_TERM = 4
_WORD = re.compile(r"[^\W_]+(?:[-/'\u2019][^\W_]+)*")
_PLURAL = re.compile(r"(?<=ss|ch|sh)es$|(?<=x)es$|(?<=[^siu]{1})s$")
_BEFORE_A_VERB = frozenset(
    "i we they you he she who will would could can should must not don't didn't doesn't wouldn't couldn't won't "  # noqa: SIM905
    "can't never please i'd i'll we'll".split()
)
_OF_A_PLACE = frozenset("in into inside at to from on near by outside behind across".split())  # noqa: SIM905
_ARTICLES = frozenset("the a an our my your their this that".split())  # noqa: SIM905


@functools.lru_cache(maxsize=100_000)
def singular(word: str) -> str:
    """The form by which a word is matched. It need not be a real word, if both numbers give the same."""
    word = word.replace("\u2019", "'").removesuffix("'s")
    return word if len(word) < 3 else re.sub("(?<=...)ie$", "y", _PLURAL.sub("", word))


def words_in(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def term_of(words: str) -> tuple[str, ...]:
    return tuple(map(singular, words_in(words)))


class Subjects:
    """Each subject's `words`, by its name. A word may be a run of up to four, and matches in either number."""

    def __init__(self, words: Mapping[str, Iterable[str]]) -> None:
        self.words = {name: list(dict.fromkeys(own)) for name, own in words.items()}
        self.names = list(self.words)
        self._terms: dict[tuple[str, ...], int] = {}
        for number, (name, own) in enumerate(self.words.items()):
            for word in own:
                if not 0 < len(term := term_of(word)) <= _LONGEST_TERM:
                    raise ProtoLensError(
                        f"{one_line(word, 60)!r}, of the subject {one_line(name, 60)!r}, must be one to "
                        f"{_LONGEST_TERM} words. Put commas between a subject's words."
                    )
                if (other := self._terms.setdefault(term, number)) != number:
                    raise ProtoLensError(
                        f"The word {one_line(word, 60)!r} is in both {one_line(self.names[other], 60)!r} and "
                        f"{one_line(name, 60)!r}. Keep it in one."
                    )
        self._longest = {term[0]: len(term) for term in sorted(self._terms, key=len)}

    def named_in(self, clause: str) -> set[int]:
        """The places of the subjects that a clause names.

        A subject is passed over where its word is a verb ("we book"). It gives way to any other where it only says
        which or where: "the hotel staff" and "the staff at the hotel" are both about the staff.
        """
        words = tuple(map(singular, words_in(clause)))
        main, asides, end, last = set[int](), set[int](), 0, -1
        for start, word in enumerate(words):
            if start < end or word not in self._longest or (start and words[start - 1] in _BEFORE_A_VERB):
                continue
            for stop in range(min(start + self._longest[word], len(words)), start, -1):
                if (subject := self._terms.get(words[start:stop])) is not None:
                    if start == end and last in main and words[start - 1] not in _ADJECTIVES:
                        main.remove(last)
                    is_a_place = start > 1 and words[start - 1] in _ARTICLES and words[start - 2] in _OF_A_PLACE
                    (asides if is_a_place else main).add(subject)
                    end, last = stop, subject
                    break
        return main or asides


def _unescaped(name: Any) -> Any:
    """Without the apostrophe that a summary's CSV puts before what a spreadsheet would run."""
    return re.sub("^'(?=[=+@-])", "", name) if isinstance(name, str) else name


def _rows_of(table: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(table, str | Path):
        found = Table(Path(table), Wanted("text", ("words",)), Wanted("label"))
        column = found.columns(Wanted("text", "subject"))[0]
        return ((_unescaped(record.cells[column]), record.text) for record in found.records())
    try:
        frame = pd.DataFrame(table).rename(columns=lambda name: str(name).strip().lower())
        return zip(frame["subject"], frame["words"], strict=True)
    except (KeyError, TypeError, ValueError) as error:
        raise ProtoLensError("The subjects must be a table with the columns `subject` and `words`.") from error


def read_subjects(table: Any) -> Subjects:
    """From a file or a data frame with `subject` and `words`. Rows of one name merge, and no words means the name."""
    words, spellings = collections.defaultdict[str, list[str]](list), dict[str, str]()
    for name, own in _rows_of(table):
        if isinstance(own, list | tuple | set):
            own = ",".join(map(str, own))
        if is_blank(name) and is_blank(own):
            continue
        if is_blank(name):
            raise ProtoLensError(f"The words {one_line(own, 60)!r} have no subject beside them.")
        name = spellings.setdefault((name := str(name).strip()).casefold(), name)
        if name.casefold() == GENERAL:
            raise ProtoLensError(f"{GENERAL!r} stands for the clauses that have no subject. Take another name.")
        words[name] += filter(None, map(str.strip, re.split(r"[,;|\n]", name if is_blank(own) else str(own))))
    if not 0 < len(words) <= MAX_SUBJECTS:
        raise ProtoLensError(f"The table must have from 1 to {MAX_SUBJECTS:,} subjects, and has {len(words):,}.")
    return Subjects(words)
