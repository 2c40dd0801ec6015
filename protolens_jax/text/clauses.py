"""Cut sentences where a reader would pause.

All the sentences of a batch are cut together. Each array has an entry for each word, about the gap before that word.
"""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import traits as t
from .ragged import longest_first
from .traits import has
from .words import Words

_NEAR, _REACH = 3, 20
_NEAR_COST, _FAR_COST = 12.0, 2.5
_SHORTEST = 3
_FRAGMENT_COST, _OVERFLOW_COST = 2.0, 1.0


class _Gaps:
    """`before`, `word` and `after` are traits, which are zero beyond a sentence. One more gap follows the last word."""

    def __init__(self, traits: np.ndarray, edges: np.ndarray) -> None:
        self.inside = np.ones(len(traits) + 1, bool)
        self.inside[edges] = False
        padded = np.concatenate([[0], traits, [0, 0]])
        self.before, self.word, self.after = before, word, after = padded[:-2].copy(), padded[1:-1], padded[2:].copy()
        before[edges] = after[edges - 1] = 0
        self.pauses = self.inside & (has(word, t.BRACKET) | (has(before, t.PAUSE) & ~t.abbreviated(before, word)))
        self.pairs = t.negating_pair(before, word)
        # A turn starts a clause that contrasts with the last or gives its cause.
        unpaused = has(word, t.TURN) & ~has(before, t.NEGATION | t.BEFORE_AN_EXCEPTION)
        self.turns = unpaused | (self.pauses & has(word, t.TURN | t.YET))

    def ties(self) -> np.ndarray:
        """The cost of cutting each word off from a negation before it. A negation reaches to the end of its clause."""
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
            ties[at] = np.where(opinion | (distance < _NEAR), _NEAR_COST, _FAR_COST)
            at, opinion = at + 1, opinion | (has(self.word[at], t.OPINION) & (distance < _NEAR))
        return ties

    def costs(self, *, tight: bool) -> np.ndarray:
        """How badly a cut reads. Below zero, it is made even where nothing forces it."""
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
        """Each run's first word, or its second if the first is "and". Any other word could change the meaning."""
        return firsts + (has(self.word[firsts], t.AND) & has(self.word[firsts], t.AS_WRITTEN) & (firsts + 1 < stops))

    def without_filler(self, firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Rules 2 and 3 skip all leading filler, such as "and it was". A word in capitals, like "IT", is none."""
        found, going, skipped = firsts.copy(), np.arange(len(firsts)), 0
        while len(going):
            at = firsts[going] + skipped
            word = self.word[at]
            filler = has(word, t.FILLER) | (has(word, t.BE) & ~has(self.before[at], t.CONJUNCTION) & (skipped > 0))
            filler &= has(word, t.AS_WRITTEN) & ~(has(word, t.ARTICLE_A) & has(self.after[at], t.AMOUNT))
            found[going[~filler]] = at[~filler]
            going, skipped = going[filler & (at + 1 < stops[going])], skipped + 1
        return found


@functools.cache
def _size_costs(length: int) -> np.ndarray:
    """By the longest run allowed, the cost of each size from twice `length` down. The square favours even parts."""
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
    """The gaps to cut at, with `edges` among them. Each step takes every sentence one word further."""
    widest, size_costs = 2 * length, _size_costs(length)
    order, counts = longest_first(np.diff(edges))
    firsts = edges[order]
    # For each gap, the least cost of all before it and of cutting there, and the size of the run that ends there.
    least, sizes = np.zeros(widest + len(costs)), np.zeros(len(costs), np.intp)
    earlier = sliding_window_view(least, widest)
    for step, (count, unfinished) in enumerate(zip(counts, [*counts[1:], 0], strict=False), 1):
        ends, width = firsts[:count] + step, min(step, widest)
        totals = earlier[ends, -width:] + size_costs[longest[ends], -width:]
        best = totals.argmin(axis=1)
        sizes[ends], ends = width - best, ends[:unfinished]
        least[widest + ends] = totals[np.arange(unfinished), best[:unfinished]] + costs[ends]
    cuts = np.zeros(len(costs), bool)
    cuts[edges], ends = True, edges[1:]
    while len(ends):
        ends = ends - sizes[ends]
        cuts[ends := ends[~cuts[ends]]] = True
    return np.flatnonzero(cuts)


def clauses(words: Words, edges: np.ndarray, length: int, *, tight: bool, rules: int) -> tuple[np.ndarray, np.ndarray]:
    """Where runs of up to `length` words start and stop, with the cuts that cost least. None crosses one of `edges`.

    A run may be up to twice as long where that keeps a negation with what it negates. `tight` runs end at every
    pause that leaves no fragment, and skip an "and" that they would start with.
    """
    gaps = _Gaps(words.traits, edges)
    ties = gaps.ties()
    cuts = _cheapest_cuts(ties + gaps.costs(tight=tight), _longest(ties, edges, length), edges, length)
    trimmed = gaps.without_and if rules >= 4 else gaps.without_filler
    return trimmed(cuts[:-1], cuts[1:]) if tight else cuts[:-1], cuts[1:]


def from_their_negation(words: Words, edges: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """`firsts`, each moved back to the negation that governs it, if one does."""
    gaps = _Gaps(words.traits, edges)
    free = (gaps.ties() == 0) & ~(gaps.pairs & gaps.inside)
    return np.maximum(np.maximum.accumulate(np.where(free, np.arange(len(free)), 0))[firsts], firsts - _REACH)
