"""Cut texts into windows, which by default are clauses, and say what an encoder reads for each."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np

from .chunks import batches
from .clauses import Gaps, clause_cuts, extend_to_negation
from .emoji import spell_emoji
from .layout import itemised, unwrapped, with_plain_bullets
from .markup import has_blocks, rendered
from .quotes import quoted, without
from .ragged import runs, split, spread
from .sentences import INNER_DOT, all_words, word_offsets
from .simple_markup import blank_markup
from .stock_clauses import any_of
from .windows import Windows, distinct_windows, join_short_paragraphs, sliding_windows, split_around
from .words import Span, Words, tidy

RULES = 5
"""The version of the rules that `Cutter` applies."""
_WRAPPED_HYPHEN = re.compile(r"(?<=\w)- (?=\w)")
_LAST_PAUSE = re.compile(r"(?<=[^\s.,;:]) ?[.,;:]$")
"""A clause's last mark of punctuation is not encoded, so the clause has one embedding wherever it stands."""


def spelled_out(blanked: str) -> str:
    """Name each emoji, tidy the spaces, and join a word that was wrapped at its hyphen."""
    return _WRAPPED_HYPHEN.sub("-", tidy(spell_emoji(blanked)))


@dataclasses.dataclass(frozen=True)
class Cutter:
    """Cuts texts into windows by one model's `windows.*` settings.

    Many texts at once are far faster than one at a time. A saved model names its version of the `rules`, so a change
    to any cut needs a new one. `legacy/` has the others.
    """

    length: int = 12
    stride: int = 0
    within_sentences: bool = True
    tight: bool = True
    rules: int = RULES
    short: int = 0
    whole: int = 0
    parts: bool = False
    ignore: str = ""

    inner_dot: ClassVar[str] = INNER_DOT

    def quotes(self, text: str) -> list[Span]:
        """Find what the text quotes of an earlier mail, which is not read."""
        return quoted(text)

    def without_markup(self, text: str) -> str:
        """Replace all that a browser would hide by spaces, so that the text keeps its length."""
        return blank_markup(rendered(text))

    def _itemised(self, text: str) -> str:
        return itemised(with_plain_bullets(text))

    def blanked(self, text: str) -> str:
        """Put spaces for all that is not read, and line breaks only where a clause ends. The text keeps its length."""
        laid_out = unwrapped(text) if has_blocks(text) else self._itemised(text)
        shown = self.without_markup(laid_out)
        return without(shown, self.quotes(text))

    def _read(self, blanked: str) -> str:
        return _LAST_PAUSE.sub("", spelled_out(blanked))

    def _clauses(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaps = Gaps(words.traits, edges)
        cuts = clause_cuts(gaps, edges, self.length, tight=self.tight)
        firsts, stops = cuts[:-1], cuts[1:]
        if self.tight:
            firsts = gaps.without_and(firsts, stops)
        return firsts, stops

    def _short_windows(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        firsts, stops = sliding_windows(edges, self.short, 1)
        return extend_to_negation(words, edges, firsts), stops

    def words(self, texts: Sequence[str]) -> Words:
        return all_words(list(map(self.blanked, texts)), self.inner_dot)

    def word_spans(self, text: str) -> list[Span]:
        return word_offsets(self.blanked(text), self.inner_dot)

    def sentence_offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        """Each text's sentences, [S, 2]."""
        for words in map(self.words, batches(texts)):
            edges = np.searchsorted(words.sentences, words.texts)
            yield from split(Windows(words, words.sentences[:-1], words.sentences[1:], edges).offsets, edges)

    def sentence_spans(self, text: str) -> list[Span]:
        (offsets,) = self.sentence_offsets([text])
        return [(start, end) for start, end in offsets.tolist()]

    def cut(self, texts: Sequence[str]) -> Windows:
        """Cut texts into windows of about `length` words, which together cover every word.

        With a `stride` of 0 they are clauses, and do not overlap. `tight` clauses leave a leading "and" uncovered.
        A paragraph of up to `whole` words is not cut, though with `parts` a predictor may `divide` it.
        Every run of `short` words is a window too, unless that is 0, and reaches back to any negation that governs it.
        No window covers a word of a clause that is one of the lines of `ignore`.
        """
        words = self.words(texts)
        edges = words.sentences if self.within_sentences else np.unique(words.texts)
        if self.stride:
            firsts, stops = sliding_windows(edges, self.length, self.stride)
        else:
            firsts, stops = self._clauses(words, edges)
        ignored = self._ignored(words, firsts, stops)
        if self.whole:
            firsts, stops = join_short_paragraphs(words, firsts, stops, self.whole)
        if self.short:
            more_firsts, more_stops = self._short_windows(words, edges)
            firsts, stops = distinct_windows(np.append(firsts, more_firsts), np.append(stops, more_stops))
        if ignored.any():
            firsts, stops = split_around(ignored, firsts, stops)
        return Windows(words, firsts, stops, np.searchsorted(firsts, words.texts))

    def divide(self, windows: Windows) -> tuple[np.ndarray, Windows]:
        """Find the windows that hold several clauses. Give their places, and their clauses with each as a text."""
        words = windows.words
        at_pauses_only = dataclasses.replace(self, length=max(self.whole, self.length))
        clause_firsts, clause_stops = at_pauses_only._clauses(words, words.sentences)
        first_clauses = np.searchsorted(clause_stops, windows.firsts, "right")
        counts = np.searchsorted(clause_firsts, windows.stops) - first_clauses

        places = np.flatnonzero(counts > 1)
        clauses, owners = runs(first_clauses[places], counts[places])
        firsts = np.maximum(clause_firsts[clauses], windows.firsts[places][owners])
        stops = np.minimum(clause_stops[clauses], windows.stops[places][owners])
        return places, Windows(words, firsts, stops, np.append(0, np.cumsum(counts[places])))

    def ignores_some(self, texts: Sequence[str]) -> bool:
        words = self.words(texts)
        return bool(self._ignored(words, *self._clauses(words, words.sentences)).any())

    def _ignored(self, words: Words, firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Whether each word lies in one of these clauses, or in a sentence, that is to be ignored."""
        ignored = np.zeros(len(words.starts), bool)
        if not self.ignore:
            return ignored
        is_ignored = functools.partial(any_of(self.ignore).fullmatch, words.joined)
        sentences = words.sentences[:-1], words.sentences[1:]
        for run_firsts, run_stops in ((firsts, stops), sentences):
            starts = words.starts[run_firsts].tolist()
            ends = words.ends[run_stops - 1].tolist()
            found = np.fromiter(map(is_ignored, starts, ends), bool)
            sizes = run_stops - run_firsts
            ignored[spread(run_firsts[found], sizes[found])] = True
        return ignored

    def uncut(self, phrases: Sequence[str]) -> Windows:
        """Make each phrase one window. A full stop stands in for an empty one."""
        words = self.words(phrases)
        sizes = np.diff(words.texts)
        if not sizes.all():
            words = self.words([phrase if size else "." for phrase, size in zip(phrases, sizes, strict=True)])
        return Windows(words, words.texts[:-1], words.texts[1:], np.arange(len(phrases) + 1))

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        """Each text's windows, [T, 2]."""
        for windows in map(self.cut, batches(texts)):
            yield from split(windows.offsets, windows.edges)

    def spans(self, text: str) -> list[Span]:
        return [(start, end) for start, end in self.cut([text]).offsets.tolist()]

    def strings(self, windows: Windows) -> list[str]:
        """Give the string that an encoder reads for each window."""
        words = windows.words
        spans = zip(words.starts[windows.firsts].tolist(), words.ends[windows.stops - 1].tolist(), strict=True)
        return [self._read(words.joined[start:end]) for start, end in spans]

    def strings_of(self, texts: Sequence[str]) -> list[str]:
        return self.strings(self.cut(texts))

    def phrase(self, phrase: str) -> str:
        """Give the string that an encoder reads for a whole phrase."""
        return self._read(self.blanked(phrase))
