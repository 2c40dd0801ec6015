"""Cut sentences where a reader would pause. All the sentences of a batch are cut together, with array operations.

`Gaps` gives the cost of a cut between each two words, and `clause_cuts` finds the cheapest cuts.
"""

import functools
import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..text import traits as t
from .ragged import longest_first, spread
from .traits import has
from .words import Words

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
        self.before = padded[:-2].copy()
        self.word = padded[1:-1]
        self.after = padded[2:].copy()
        self.before[edges] = 0
        self.after[edges - 1] = 0

        follows_a_pause = has(self.before, t.PAUSE) & ~t.abbreviated(self.before, self.word)
        self.pauses = self.inside & (has(self.word, t.BRACKET) | follows_a_pause)
        self.pairs = np.zeros_like(self.inside)
        self.pairs[1:-1] = t.negating_pair(traits[:-1], traits[1:]) & self.inside[1:-1]

        # A turn starts a clause that contrasts with the last or gives its cause.
        unpaused = has(self.word, t.TURN) & ~has(self.before, t.NEGATION | t.BEFORE_AN_EXCEPTION)
        self.turns = unpaused | (self.pauses & has(self.word, t.TURN | t.YET))

    def ties(self) -> np.ndarray:
        """Give the cost of cutting each word off from a negation before it.

        A negation reaches to the end of its clause. Each step follows all the negations one word further.
        """
        follows_a_pair = np.append(False, self.pairs[:-1]) & self.inside
        negated = has(self.before, t.NEGATION) | follows_a_pair
        ties = np.zeros(len(negated))
        at = np.flatnonzero(negated & ~self.pauses)
        negates_an_opinion = np.zeros(len(at), bool)
        for distance in range(_REACH):
            if not len(at):
                break
            word = self.word[at]
            listed = has(self.before[at], t.COMMA) & ~has(word, t.STARTER)  # As in "not clean, quiet or cheap".
            ends = self.turns[at] | (self.pauses[at] & ~listed) | ~self.inside[at]
            if distance:
                starts_a_clause = has(word, t.NEW_CLAUSE) & has(self.after[at], t.STARTER)
                ends |= negated[at] | (starts_a_clause & ~negates_an_opinion)
            at = at[~ends]
            negates_an_opinion = negates_an_opinion[~ends]

            if distance < _NEAR_A_NEGATION:
                ties[at] = _NEAR_COST
                negates_an_opinion |= has(self.word[at], t.OPINION)
            else:
                ties[at] = np.where(negates_an_opinion, _NEAR_COST, _FAR_COST)
            at = at + 1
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
        first_words = self.word[firsts]
        starts_with_and = has(first_words, t.AND) & has(first_words, t.AS_WRITTEN)
        has_more_words = firsts + 1 < stops
        return firsts + (starts_with_and & has_more_words)


def _size_cost(size: int, length: int) -> float:
    too_short = _FRAGMENT_COST * max(_SHORTEST - size, 0)
    unevenness = 0.5 * (size / length) ** 2  # The square favours parts of even length.
    too_long = _OVERFLOW_COST * max(size - length, 0)
    return too_short + unevenness + too_long


@functools.cache
def _size_costs(length: int) -> np.ndarray:
    """Tabulate the cost of a run of each size, from twice `length` down, with a row for each longest size allowed."""
    sizes = np.arange(2 * length, 0, -1)
    costs = [_size_cost(size, length) for size in sizes.tolist()]
    longest_allowed = np.arange(2 * length + 1)[:, None]
    return np.where(sizes <= longest_allowed, costs, np.inf)


def _longest_runs(ties: np.ndarray, edges: np.ndarray, length: int) -> np.ndarray:
    """Find the longest run that may end at each gap. Each word that is tied to a negation allows one word more."""
    sentence_starts = np.repeat(edges[:-1], np.diff(edges))
    room = np.append(0, np.arange(1, len(ties)) - sentence_starts)
    tied_so_far = np.append(0, np.cumsum(ties > 0))
    longest = np.minimum(room, length)
    ends = np.flatnonzero(room > length)
    for more in range(length):
        has_room = room[ends] > length + more
        n_tied = tied_so_far[ends] - tied_so_far[ends - length - more]
        ends = ends[has_room & (n_tied > more)]
        if not len(ends):
            break
        longest[ends] += 1
    return longest


def _cheapest_cuts(costs: np.ndarray, longest: np.ndarray, edges: np.ndarray, length: int) -> np.ndarray:
    """Say of each gap whether it is cut, by dynamic programming. Each step takes every sentence one word further."""
    widest = 2 * length
    size_costs = _size_costs(length)
    order, counts = longest_first(np.diff(edges))
    firsts = edges[order]

    # For each gap, the least cost of all before it and of cutting there, and the size of the run that ends there.
    least = np.zeros(widest + len(costs))
    sizes = np.zeros(len(costs), np.intp)
    earlier = sliding_window_view(least, widest)
    for step, (count, unfinished) in enumerate(itertools.pairwise([*counts, 0]), 1):
        ends = firsts[:count] + step
        allowed = longest.take(ends)
        width = allowed.max()
        totals = earlier[ends, -width:]
        totals += size_costs[:, -width:].take(allowed, 0)
        best = totals.argmin(axis=1)
        sizes[ends] = width - best
        ends = ends[:unfinished]
        least[widest + ends] = totals[np.arange(unfinished), best[:unfinished]] + costs[ends]

    # Walk back from each sentence's end, one run at a time.
    cuts = np.zeros(len(costs), bool)
    cuts[edges] = True
    ends = edges[1:]
    while len(ends):
        starts = ends - sizes[ends]
        ends = starts[~cuts[starts]]
        cuts[ends] = True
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
    longest = _longest_runs(ties[places], own_edges, length)
    is_cut[places] = _cheapest_cuts(costs[places], longest, own_edges, length)
    return np.flatnonzero(is_cut)


def extend_to_negation(words: Words, edges: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Move each of `firsts` back to the negation that governs it, if one does."""
    gaps = Gaps(words.traits, edges)
    is_free = (gaps.ties() == 0) & ~(gaps.pairs & gaps.inside)
    last_free_gap = np.maximum.accumulate(np.where(is_free, np.arange(len(is_free)), 0))
    return np.maximum(last_free_gap[firsts], firsts - _REACH)
