"""How close a clause is to a key point, and how close it must be to count for it."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.summary.clauses import NONE, Clauses
from protolens_jax.summary.grouping import find_nearest, members_of, one_of_each

_LEAST_CLOSENESS = (0.06, 0.55)
"""A key point's first clause needs the first closeness, and the need grows to the second with their number. Where many
clauses lie near, many that say something else do too, and the large key points are the ones that get quoted."""
_FOR_EACH_CLAIM = 0.16
_MOST_CLAIMS = 2
"""It grows further where the name says more than most of its clauses do, so that only those stay which say it too."""
_LARGE = 0.35
"""A key point is large if its wordings are this many times the root of all its label's."""
_SURE = 0.95
_MOST_DOUBT = 0.2
"""A clause's closeness is its cosine, less as much as its label's strength is under `_SURE`, up to this."""
_SHORT_AND_LONG = (8, 20)
_DOUBT_OF_LENGTH = 0.1
"""A long clause loses up to this much more, since it says other things too."""


class Points(NamedTuple):
    """Key points' `names` and `vectors`, and how much each name `claims` that its clauses do not share."""

    names: np.ndarray
    vectors: np.ndarray
    claims: np.ndarray

    @classmethod
    def none(cls, dim: int) -> "Points":
        return cls(np.empty(0, object), np.empty((0, dim), np.float32), np.empty(0))

    def take(self, places: Sequence[int]) -> "Points":
        return Points(*(column[list(places)] for column in self))


def _least_closeness(closeness: np.ndarray, claims: float, large: float) -> float:
    """Say what a key point asks of a clause. `closeness` is that of each wording that lies nearest to it.

    The nth closest wording must reach a bar that rises with the root of n. The result is the bar where they stop.
    """
    lowest, highest = _LEAST_CLOSENESS
    highest += _FOR_EACH_CLAIM * min(claims, _MOST_CLAIMS)
    closest_first = np.sort(closeness)[::-1]
    ranks = np.arange(len(closeness))
    bars = np.interp(np.sqrt(ranks / large), [0, 1], [lowest, highest])
    n_kept = max((closest_first >= bars).sum(), 1)
    last_bar_passed = bars[n_kept - 1]
    first_left_out = closest_first[n_kept] if n_kept < len(closeness) else -1
    return float(max(last_bar_passed, first_left_out + 1e-6))


@dataclasses.dataclass(frozen=True)
class ClausePool:
    """Some `clauses` of one label: their `strings`, `rows` and centred `vectors`, and the `doubts` about the label."""

    clauses: np.ndarray
    strings: list[str]
    rows: np.ndarray
    vectors: np.ndarray
    doubts: np.ndarray

    @functools.cached_property
    def distinct(self) -> np.ndarray:
        return distinct_places(self.strings)

    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each one's nearest centre, and its closeness to that."""
        nearest, cosines = find_nearest(self.vectors, centres)
        return nearest, cosines - self.doubts

    def share_out(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """Give each one's key point or `NONE`, and the least closeness of each key point."""
        nearest, closeness = self.nearest(points.vectors)
        large = max(_LARGE * math.sqrt(len(self.distinct)), 2)
        least = np.full(len(points.names), _LEAST_CLOSENESS[1])
        for members in members_of(nearest[self.distinct]):
            wordings = self.distinct[members]
            point = nearest[wordings[0]]
            least[point] = _least_closeness(closeness[wordings], points.claims[point], large)
        return where_close_enough(nearest, closeness, least), least


def where_close_enough(nearest: np.ndarray, closeness: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Keep each clause's `nearest` key point if it has that one's `least` closeness, and otherwise give `NONE`."""
    needed = np.append(least, np.inf)[nearest]
    return np.where(closeness >= needed, nearest, NONE)


def with_label(clauses: Clauses, label: int, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the `wanted` clauses that have this label, and its strength in each."""
    numbers, labels, strengths = clauses.labelled.labels
    chosen = (labels == label) & wanted[numbers]
    return numbers[chosen], strengths[chosen]


def distinct_places(strings: Sequence[str]) -> np.ndarray:
    """Give the place of one copy of each wording, in random order."""
    return np.random.default_rng(0).permutation(one_of_each(strings))


def pool_clauses(clauses: Clauses, numbers: np.ndarray, strengths: np.ndarray, origin: np.ndarray) -> ClausePool:
    vectors = normalised(clauses.point_vectors(numbers) - origin)
    strings = [clauses.strings[number] for number in numbers.tolist()]
    n_words = [len(string.split()) for string in strings]
    doubts = (_SURE - strengths).clip(0, _MOST_DOUBT) + np.interp(n_words, _SHORT_AND_LONG, [0, _DOUBT_OF_LENGTH])
    return ClausePool(numbers, strings, clauses.labelled.texts[numbers], vectors, doubts)
