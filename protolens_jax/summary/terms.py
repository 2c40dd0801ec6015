"""Find the listed words of subjects in a clause, in any inflection."""

import functools
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import regex
import simplemma
import snowballstemmer

from protolens_jax.text.memo import Memo
from protolens_jax.text.words import LETTER, UNSPACED

_WORD = regex.compile(rf"{LETTER}+(?:[-/'\u2019]{LETTER}+)*|{UNSPACED}\p{{M}}*", regex.V1)
"""In a script without spaces, each character is a word."""
_JOINT = regex.compile("[-/]")
_SAME_WORD = 0.45
"""Two words of one stem are one word if they have this cosine. "Goods" and "good" are not."""

Term = tuple[str, ...]


@functools.lru_cache(maxsize=100_000)
def _words_in_piece(piece: str) -> Term:
    words = _WORD.findall(unicodedata.normalize("NFC", piece.lower()))
    return tuple(word.replace("\u2019", "'").removesuffix("'s") for word in words)


def words_in(text: str) -> Term:
    """Give the words of a text in lower case, with no possessive."""
    return tuple(word for piece in text.split() for word in _words_in_piece(piece))


def placed_words(pieces: Sequence[str]) -> list[tuple[str, int]]:
    """Give each word of a clause with the place of the piece that it is in. Spaces divide the `pieces`."""
    return [(word, place) for place, piece in enumerate(pieces) for word in _words_in_piece(piece)]


@functools.lru_cache(maxsize=100_000)
def stem_of(word: str) -> str:
    """Give what all forms of an English word share. The dictionary knows "froze", and the stemmer "freezing"."""
    return str(snowballstemmer.stemmer("english").stemWord(_lemma_of(word)))


def _lemma_of(word: str) -> str:
    return simplemma.lemmatize(word, lang="en").lower()


def _respell(term: Term) -> list[Term]:
    """Write a term such as "check-in" as "check in" and as "checkin"."""
    parts = [_JOINT.split(word) for word in term]
    apart = tuple(part for of_a_word in parts for part in of_a_word)
    joined = tuple(map("".join, parts))
    return [apart, joined]


class Found(NamedTuple):
    """A `subject` whose term is the words from `first` up to `stop`."""

    subject: int
    first: int
    stop: int


class TermFinder:
    """Finds terms, each of which is a word or a run of them.

    Args:
        subjects: The number of each term's subject.
        likeness: Gives the cosine of two words.
    """

    def __init__(self, subjects: Mapping[Term, int], likeness: Callable[[str, str], float]) -> None:
        respelled = {other: number for term, number in subjects.items() for other in _respell(term)}
        subjects = respelled | dict(subjects)
        self._subjects = subjects
        self._likeness = likeness
        self._listed_forms: dict[str, list[str]] = {}
        for word in dict.fromkeys(word for term in subjects for word in term):
            self._listed_forms.setdefault(stem_of(word), []).append(word)
        self._starting_with: dict[str, list[Term]] = {}
        for term in sorted(subjects, key=len, reverse=True):
            self._starting_with.setdefault(term[0], []).append(term)
        self._forms = Memo(self._find_forms)

    def _is_a_form(self, word: str, listed: str) -> bool:
        """A listed lemma has all its verb's forms, though "book" alone does not sound like "booked"."""
        is_conjugated = word != listed + "s" and (listed == _lemma_of(word) or word == listed + "ing")
        return is_conjugated or self._likeness(word, listed) >= _SAME_WORD

    def _find_forms(self, word: str) -> list[str]:
        """Give the listed words of which this one is a form. It comes first, if it is listed itself."""
        listed = self._listed_forms.get(stem_of(word), [])
        alike = [other for other in listed if other != word and self._is_a_form(word, other)]
        return [word, *alike] if word in listed else alike

    def _longest_term(self, forms: Sequence[list[str]], first: int) -> Term:
        def stands_here(term: Term) -> bool:
            has_room = first + len(term) <= len(forms)
            return has_room and all(word in forms[at] for at, word in enumerate(term, first))

        terms = [term for form in forms[first] for term in self._starting_with.get(form, [])]
        return max(filter(stands_here, terms), key=len, default=())

    def _within(self, word: str) -> list[int]:
        """Give the subjects of the parts of a word such as "bed/pillows", or of those parts as one word."""
        parts = _JOINT.split(word)
        if len(parts) == 1:
            return []
        found = list(self.find(["".join(parts)])) or self.find(parts)
        return [one.subject for one in found]

    def find(self, words: Sequence[str]) -> Iterator[Found]:
        """Find the terms among a clause's words. A longer term hides those within it."""
        forms = [self._forms[word] for word in words]
        stop = 0
        for first, own in enumerate(forms):
            if first < stop:
                continue
            term = self._longest_term(forms, first) if own else ()
            if term:
                stop = first + len(term)
                yield Found(self._subjects[term], first, stop)
            elif not words[first].isalnum():
                yield from (Found(subject, first, first + 1) for subject in self._within(words[first]))
