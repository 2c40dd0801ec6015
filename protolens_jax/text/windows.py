"""Cut a text into windows of whole words, and say what an encoder reads for each."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from . import clauses, sentences
from .batches import batches
from .boilerplate import any_of
from .emoji import spell_emoji
from .lines import itemised, unwrapped
from .markup import has_blocks, rendered
from .quoting import quoted, without
from .ragged import runs, split
from .words import Span, Words, blank_markup, tidy

_WRAPPED_HYPHEN = re.compile(r"(?<=\w)- (?=\w)")
_LAST_PAUSE = re.compile(r"(?<=[^\s.,;:]) ?[.,;:]$")
"""An encoder does not read it, so a clause has one embedding in a list, within a sentence and at the end of one."""


def _slide(edges: np.ndarray, length: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Windows at most `stride` words apart, spread evenly from each of `edges` to the next."""
    spare = np.maximum(np.diff(edges) - length, 0)
    steps = -(-spare // stride)
    step, run = runs(np.zeros_like(steps), steps + 1)
    firsts = edges[run] + step * spare[run] // np.maximum(steps[run], 1)
    return firsts, np.minimum(firsts + length, edges[run + 1])


def _around(ignored: np.ndarray, firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parts of these windows that hold no `ignored` word."""
    places, owners = runs(firsts, stops - firsts)
    places, owners = places[kept := ~ignored[places]], owners[kept]
    opens = (np.diff(places, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0)
    base = len(ignored) + 1
    return np.divmod(np.unique(places[opens] * base + places[np.roll(opens, -1)] + 1), base)


def _whole_paragraphs(words: Words, firsts: np.ndarray, stops: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The same windows, but one for each paragraph of at most `most` words."""
    breaks = np.searchsorted(words.starts, [line.start() for line in re.finditer("\n", words.joined)])
    edges = np.union1d(words.texts, breaks)
    own = np.searchsorted(edges, firsts, "right") - 1
    short = np.diff(edges)[own] <= most
    firsts, kept = np.unique(np.where(short, edges[own], firsts), return_index=True)
    return firsts, np.where(short, edges[own + 1], stops)[kept]


class Windows(NamedTuple):
    """The windows of many texts, end to end, as runs of `words`. Each text's lie from one of `edges` to the next."""

    words: Words
    firsts: np.ndarray
    stops: np.ndarray
    edges: np.ndarray

    @property
    def offsets(self) -> np.ndarray:
        """[windows, 2], each into its own text."""
        joined = np.column_stack([self.words.starts[self.firsts], self.words.ends[self.stops - 1]])
        return joined - np.repeat(self.words.text_starts[:-1], np.diff(self.edges))[:, None]


@dataclasses.dataclass(frozen=True)
class Cutter:
    """Cuts with one model's `windows.*` settings. Many texts at once take far less time than one at a time.

    A saved model names its version of the `rules`, so a change to any cut needs a new one.
    """

    length: int = 12
    stride: int = 0
    within_sentences: bool = True
    tight: bool = True
    rules: int = 4
    short: int = 0
    whole: int = 0
    ignore: str = ""

    def quotes(self, text: str) -> list[Span]:
        """What the text quotes of an earlier mail, which is not read."""
        return quoted(text) if self.rules >= 4 else []

    def without_markup(self, text: str) -> str:
        """`text` at the same length, with spaces for markup. From version 3 on, that is all that a browser hides."""
        return blank_markup(rendered(text, self.rules) if self.rules >= 3 else text)

    def blanked(self, text: str) -> str:
        """`text` at the same length, with spaces for all that is not read, and line breaks only where a clause ends."""
        if self.rules < 4:
            return self.without_markup(unwrapped(text))
        shown = self.without_markup(unwrapped(text) if has_blocks(text) else itemised(text))
        return without(shown, self.quotes(text))

    def _read(self, blanked: str) -> str:
        string = _WRAPPED_HYPHEN.sub("-", tidy(spell_emoji(blanked)))
        return _LAST_PAUSE.sub("", string) if self.rules >= 4 else string

    def _clauses(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return clauses.clauses(words, edges, self.length, tight=self.tight, rules=self.rules)

    def words(self, texts: Sequence[str]) -> Words:
        return sentences.all_words(list(map(self.blanked, texts)), self.rules)

    def word_spans(self, text: str) -> list[Span]:
        return sentences.words(self.blanked(text), self.rules)

    def sentence_spans(self, text: str) -> list[Span]:
        words = self.words([text])
        starts, ends = words.starts[words.sentences[:-1]], words.ends[words.sentences[1:] - 1]
        return list(zip(starts.tolist(), ends.tolist(), strict=True))

    def cut(self, texts: Sequence[str]) -> Windows:
        """Windows of about `length` words that together cover every word.

        With a `stride` of 0 they are clauses, and do not overlap. `tight` clauses leave a leading "and" uncovered.
        A paragraph of up to `whole` words is not cut. Every run of `short` words is a window too, unless that is 0,
        and reaches back to any negation that governs it.
        No window covers a word of a clause that is one of the lines of `ignore`.
        """
        words = self.words(texts)
        edges = words.sentences if self.within_sentences else np.unique(words.texts)
        firsts, stops = _slide(edges, self.length, self.stride) if self.stride else self._clauses(words, edges)
        ignored = self._ignored(words, firsts, stops)
        if self.whole:
            firsts, stops = _whole_paragraphs(words, firsts, stops, self.whole)
        if self.short:
            (more, their_stops), base = _slide(edges, self.short, 1), len(words.starts) + 1
            more = clauses.from_their_negation(words, edges, more) if self.rules >= 4 else more
            firsts, stops = np.divmod(np.union1d(firsts * base + stops, more * base + their_stops), base)
        if ignored.any():
            firsts, stops = _around(ignored, firsts, stops)
        return Windows(words, firsts, stops, np.searchsorted(firsts, words.texts))

    def ignores_some(self, texts: Sequence[str]) -> bool:
        words = self.words(texts)
        return bool(self._ignored(words, *self._clauses(words, words.sentences)).any())

    def _ignored(self, words: Words, firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Whether each word lies in one of these clauses, or in a sentence, that is to be ignored."""
        ignored, sentences = np.zeros(len(words.starts), bool), words.sentences
        for own, ends in ((firsts, stops), (sentences[:-1], sentences[1:])) if self.ignore else ():
            spans = words.starts[own].tolist(), words.ends[ends - 1].tolist()
            found = np.fromiter(map(any_of(self.ignore).fullmatch, itertools.repeat(words.joined), *spans), bool)
            ignored[runs(own[found], (ends - own)[found])[0]] = True
        return ignored

    def uncut(self, phrases: Sequence[str]) -> Windows:
        """Each phrase as one window. An empty one stands as a mark of punctuation."""
        words = self.words(phrases)
        if not (sizes := np.diff(words.texts)).all():
            words = self.words([phrase if size else "." for phrase, size in zip(phrases, sizes, strict=True)])
        return Windows(words, words.texts[:-1], words.texts[1:], np.arange(len(phrases) + 1))

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        """Each text's windows, [T, 2]."""
        for windows in map(self.cut, batches(texts)):
            yield from split(windows.offsets, windows.edges)

    def spans(self, text: str) -> list[Span]:
        return [(start, end) for start, end in self.cut([text]).offsets.tolist()]

    def strings(self, windows: Windows) -> list[str]:
        """What an encoder reads for each window: its characters, less markup."""
        words = windows.words
        spans = zip(words.starts[windows.firsts].tolist(), words.ends[windows.stops - 1].tolist(), strict=True)
        return [self._read(words.joined[start:end]) for start, end in spans]

    def strings_of(self, texts: Sequence[str]) -> list[str]:
        return self.strings(self.cut(texts))

    def phrase(self, phrase: str) -> str:
        """A whole phrase as an encoder reads it."""
        return self._read(self.blanked(phrase))
