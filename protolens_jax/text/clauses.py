"""Cut texts into windows, which by default are clauses, and say what an encoder reads for each.

`Cutter`, at the end of this file, is the way in. All the sentences of a batch are cut together, with array operations.
"""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..text import traits as t
from .layout import itemised, unwrapped, with_plain_bullets
from .markup import has_blocks, rendered
from .quotes import quoted, without
from .ragged import batches, longest_first, runs, split, spread
from .sentences import INNER_DOT, all_words, word_offsets
from .stock_clauses import any_of
from .traits import has
from .words import Span, Words, blank_markup, spell_emoji, tidy

# Cut sentences where a reader would pause.

_NEAR_A_NEGATION = 3
"""A negation is tied most strongly to this many words after it."""
_REACH = 20
"""A negation governs at most this many words, which bounds the work."""
_NEAR_COST = 12.0
"""The cost of a cut close after a negation. It is higher than that of any other cut."""
_FAR_COST = 2.5
"""The cost of a later cut within a negation's reach. It is less than that of a cut at an ordinary gap."""
_SHORTEST = 3
"""A clause with fewer words than this is a fragment."""
_FRAGMENT_COST = 2.0
"""The cost of each word that a fragment lacks. It outweighs what a cut at a pause gains."""
_OVERFLOW_COST = 1.0
"""The cost of each word by which a clause exceeds the window length."""


class Gaps:
    """The gaps between the words of many sentences. There is one before each word, and one after the last.

    `before`, `word` and `after` hold the traits of the words around each gap, and are zero beyond its sentence.
    """

    def __init__(self, traits: np.ndarray, edges: np.ndarray) -> None:
        self.inside = np.ones(len(traits) + 1, bool)
        self.inside[edges] = False
        padded = np.zeros(len(traits) + 3, np.uint32)  # Half the bits are twice as fast, and only pairs need the rest.
        padded[1:-2] = traits
        self.before, self.word, self.after = before, word, after = padded[:-2].copy(), padded[1:-1], padded[2:].copy()
        before[edges] = after[edges - 1] = 0
        self.pauses = self.inside & (has(word, t.BRACKET) | (has(before, t.PAUSE) & ~t.abbreviated(before, word)))
        self.pairs = np.zeros_like(self.inside)
        self.pairs[1:-1] = t.negating_pair(traits[:-1], traits[1:]) & self.inside[1:-1]
        # A turn starts a clause that contrasts with the last or gives its cause.
        unpaused = has(word, t.TURN) & ~has(before, t.NEGATION | t.BEFORE_AN_EXCEPTION)
        self.turns = unpaused | (self.pauses & has(word, t.TURN | t.YET))

    def ties(self) -> np.ndarray:
        """Give the cost of cutting each word off from a negation before it. A negation reaches to the end of its
        clause.
        """
        negated = has(self.before, t.NEGATION) | (np.append(False, self.pairs[:-1]) & self.inside)
        ties, at = np.zeros(len(negated)), np.flatnonzero(negated & ~self.pauses)
        opinion = np.zeros(len(at), bool)
        for distance in range(_REACH):
            if not len(at):
                break
            word = self.word[at]
            listed = has(self.before[at], t.COMMA) & ~has(word, t.STARTER)  # As in "not clean, quiet or cheap".
            ends = self.turns[at] | (self.pauses[at] & ~listed) | ~self.inside[at]
            if distance:
                ends |= negated[at] | (has(word, t.NEW_CLAUSE) & has(self.after[at], t.STARTER) & ~opinion)
            at, opinion = at[~ends], opinion[~ends]
            ties[at] = np.where(opinion | (distance < _NEAR_A_NEGATION), _NEAR_COST, _FAR_COST)
            at, opinion = at + 1, opinion | (has(self.word[at], t.OPINION) & (distance < _NEAR_A_NEGATION))
        return ties

    def costs(self, *, tight: bool) -> np.ndarray:
        """Give the cost of a cut at each gap. Where it is below zero, the cut is made even if nothing forces it."""
        costs = np.full(len(self.word), 4.0)
        for where, cost in (
            (has(self.word, t.LEAD), 2.0),
            (has(self.word, t.JOIN), 1.0),
            (has(self.before, t.NEEDS_MORE) | has(self.word, t.SIGNS), 6.0),  # An emoji belongs to the words before it.
            (has(self.word, t.OPENER), 0.25),
            (self.pauses, -0.25 if tight else 0.25),
            (self.turns, -1.0),
        ):
            costs[np.flatnonzero(where)] = cost
        costs[self.pairs | (has(self.before, t.DOT) & ~self.pauses)] += _NEAR_COST
        return costs

    def without_and(self, firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Move each run's start past a leading "and". Dropping any other word could change the meaning."""
        return firsts + (has(self.word[firsts], t.AND) & has(self.word[firsts], t.AS_WRITTEN) & (firsts + 1 < stops))


@functools.cache
def _size_costs(length: int) -> np.ndarray:
    """Tabulate the cost of a run of each size, from twice `length` down, with a row for each longest size allowed.

    The squared term favours parts of even length.
    """
    sizes = np.arange(2 * length, 0, -1)
    costs = [
        _FRAGMENT_COST * max(_SHORTEST - size, 0) + 0.5 * (size / length) ** 2 + _OVERFLOW_COST * max(size - length, 0)
        for size in sizes.tolist()
    ]
    return np.where(sizes <= np.arange(2 * length + 1)[:, None], costs, np.inf)


def _longest(ties: np.ndarray, edges: np.ndarray, length: int) -> np.ndarray:
    """The longest run that may end at each gap. Each word that is tied to a negation allows one word more."""
    room = np.append(0, np.arange(1, len(ties)) - np.repeat(edges[:-1], np.diff(edges)))
    longest, tied = np.minimum(room, length), np.append(0, np.cumsum(ties > 0))
    ends = np.flatnonzero(room > length)
    for more in range(length):
        if not len(ends := ends[(room[ends] > length + more) & (tied[ends] - tied[ends - length - more] > more)]):
            break
        longest[ends] += 1
    return longest


def _cheapest_cuts(costs: np.ndarray, longest: np.ndarray, edges: np.ndarray, length: int) -> np.ndarray:
    """Say of each gap whether it is cut, by dynamic programming. Each step takes every sentence one word further."""
    widest, size_costs = 2 * length, _size_costs(length)
    order, counts = longest_first(np.diff(edges))
    firsts = edges[order]
    # For each gap, the least cost of all before it and of cutting there, and the size of the run that ends there.
    least, sizes = np.zeros(widest + len(costs)), np.zeros(len(costs), np.intp)
    earlier = sliding_window_view(least, widest)
    for step, (count, unfinished) in enumerate(zip(counts, [*counts[1:], 0], strict=False), 1):
        ends = firsts[:count] + step
        allowed = longest.take(ends)
        width = allowed.max()
        totals = earlier[ends, -width:]
        totals += size_costs[:, -width:].take(allowed, 0)
        best = totals.argmin(axis=1)
        sizes[ends], ends = width - best, ends[:unfinished]
        least[widest + ends] = totals[np.arange(unfinished), best[:unfinished]] + costs[ends]
    cuts = np.zeros(len(costs), bool)
    cuts[edges], ends = True, edges[1:]
    while len(ends):
        ends = ends - sizes[ends]
        cuts[ends := ends[~cuts[ends]]] = True
    return cuts


def _has_plain_cuts(cuts: np.ndarray, edges: np.ndarray, length: int) -> np.ndarray:
    """Say of each sentence whether these `cuts` leave no fragment and no run that reaches `length`."""
    sizes = np.diff(cuts)
    awkward = cuts[:-1][(sizes < _SHORTEST) | (sizes >= length)]
    is_plain = np.ones(len(edges) - 1, bool)
    is_plain[np.searchsorted(edges, awkward, "right") - 1] = False
    return is_plain


def clause_cuts(gaps: Gaps, edges: np.ndarray, length: int, *, tight: bool) -> np.ndarray:
    """Find the cheapest cuts that divide the words into runs of up to `length`. The `edges` are among them.

    A run may be up to twice as long where that keeps a negation with what it negates. `tight` runs end at every
    pause that leaves no fragment.
    """
    ties = gaps.ties()
    costs = ties + gaps.costs(tight=tight)

    # In most sentences the gaps that cost less than nothing are the answer. Any other cut costs 0.25 or more,
    # and evening out a run that is shorter than `length` gains less.
    is_cut = costs < 0
    is_cut[edges] = True
    others = np.flatnonzero(~_has_plain_cuts(np.flatnonzero(is_cut), edges, length))

    # The other sentences are laid end to end, and searched.
    sizes = np.diff(edges)[others]
    places = np.append(spread(edges[others], sizes), edges[-1])
    own_edges = np.append(0, np.cumsum(sizes))
    longest = _longest(ties[places], own_edges, length)
    is_cut[places] = _cheapest_cuts(costs[places], longest, own_edges, length)
    return np.flatnonzero(is_cut)


def from_their_negation(words: Words, edges: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Move each of `firsts` back to the negation that governs it, if one does."""
    gaps = Gaps(words.traits, edges)
    free = (gaps.ties() == 0) & ~(gaps.pairs & gaps.inside)
    return np.maximum(np.maximum.accumulate(np.where(free, np.arange(len(free)), 0))[firsts], firsts - _REACH)


# Cut a text into windows of whole words, and say what an encoder reads for each.

RULES = 5
"""The version of the rules that `Cutter` applies."""
_WRAPPED_HYPHEN = re.compile(r"(?<=\w)- (?=\w)")
_LAST_PAUSE = re.compile(r"(?<=[^\s.,;:]) ?[.,;:]$")
"""A clause's last mark of punctuation is not encoded, so the clause has one embedding wherever it stands."""


def sliding_windows(edges: np.ndarray, length: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Spread windows evenly from each of `edges` to the next, at most `stride` words apart."""
    spare = np.maximum(np.diff(edges) - length, 0)
    steps = -(-spare // stride)
    step, run = runs(np.zeros_like(steps), steps + 1)
    firsts = edges[run] + step * spare[run] // np.maximum(steps[run], 1)
    return firsts, np.minimum(firsts + length, edges[run + 1])


def _around(ignored: np.ndarray, firsts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split these windows into the parts that hold no `ignored` word."""
    places, owners = runs(firsts, stops - firsts)
    places, owners = places[kept := ~ignored[places]], owners[kept]
    opens = (np.diff(places, prepend=-2) != 1) | (np.diff(owners, prepend=-1) != 0)
    base = len(ignored) + 1
    return np.divmod(np.unique(places[opens] * base + places[np.roll(opens, -1)] + 1), base)


def _whole_paragraphs(words: Words, firsts: np.ndarray, stops: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Replace the windows of each paragraph that has at most `most` words by one window."""
    breaks = np.searchsorted(words.starts, [line.start() for line in re.finditer("\n", words.joined)])
    edges = np.union1d(words.texts, breaks)
    own = np.searchsorted(edges, firsts, "right") - 1
    short = np.diff(edges)[own] <= most
    firsts, kept = np.unique(np.where(short, edges[own], firsts), return_index=True)
    return firsts, np.where(short, edges[own + 1], stops)[kept]


def spelled_out(blanked: str) -> str:
    """Name each emoji, tidy the spaces, and join a word that was wrapped at its hyphen."""
    return _WRAPPED_HYPHEN.sub("-", tidy(spell_emoji(blanked)))


class Windows(NamedTuple):
    """The windows of many texts, end to end, as runs of `words`. Each text's lie from one of `edges` to the next."""

    words: Words
    firsts: np.ndarray
    stops: np.ndarray
    edges: np.ndarray

    @property
    def offsets(self) -> np.ndarray:
        """Each window's start and end in its own text, [windows, 2]."""
        joined = np.column_stack([self.words.starts[self.firsts], self.words.ends[self.stops - 1]])
        return joined - np.repeat(self.words.text_starts[:-1], np.diff(self.edges))[:, None]


@dataclasses.dataclass(frozen=True)
class Cutter:
    """Cuts texts into windows by one model's `windows.*` settings. Many texts at once are far faster than one at a
    time.

    A saved model names its version of the `rules`, so a change to any cut needs a new one. `legacy/` has the others.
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
        shown = self.without_markup(unwrapped(text) if has_blocks(text) else self._itemised(text))
        return without(shown, self.quotes(text))

    def _read(self, blanked: str) -> str:
        return _LAST_PAUSE.sub("", spelled_out(blanked))

    def _clauses(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gaps = Gaps(words.traits, edges)
        cuts = clause_cuts(gaps, edges, self.length, tight=self.tight)
        return gaps.without_and(cuts[:-1], cuts[1:]) if self.tight else cuts[:-1], cuts[1:]

    def _short_windows(self, words: Words, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        firsts, stops = sliding_windows(edges, self.short, 1)
        return from_their_negation(words, edges, firsts), stops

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
        firsts, stops = sliding_windows(edges, self.length, self.stride) if self.stride else self._clauses(words, edges)
        ignored = self._ignored(words, firsts, stops)
        if self.whole:
            firsts, stops = _whole_paragraphs(words, firsts, stops, self.whole)
        if self.short:
            (more, their_stops), base = self._short_windows(words, edges), len(words.starts) + 1
            firsts, stops = np.divmod(np.union1d(firsts * base + stops, more * base + their_stops), base)
        if ignored.any():
            firsts, stops = _around(ignored, firsts, stops)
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
        ignored, sentences = np.zeros(len(words.starts), bool), words.sentences
        for own, ends in ((firsts, stops), (sentences[:-1], sentences[1:])) if self.ignore else ():
            spans = words.starts[own].tolist(), words.ends[ends - 1].tolist()
            found = np.fromiter(map(any_of(self.ignore).fullmatch, itertools.repeat(words.joined), *spans), bool)
            ignored[spread(own[found], (ends - own)[found])] = True
        return ignored

    def uncut(self, phrases: Sequence[str]) -> Windows:
        """Make each phrase one window. A full stop stands in for an empty one."""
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
        """Give the string that an encoder reads for each window."""
        words = windows.words
        spans = zip(words.starts[windows.firsts].tolist(), words.ends[windows.stops - 1].tolist(), strict=True)
        return [self._read(words.joined[start:end]) for start, end in spans]

    def strings_of(self, texts: Sequence[str]) -> list[str]:
        return self.strings(self.cut(texts))

    def phrase(self, phrase: str) -> str:
        """Give the string that an encoder reads for a whole phrase."""
        return self._read(self.blanked(phrase))
