"""Key points: each is a real clause, with the clauses of its label that say the same."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.summary.clauses import NONE, Clauses
from protolens_jax.summary.closeness import (
    ClausePool,
    distinct_places,
    pool_clauses,
    where_close_enough,
    with_label,
)
from protolens_jax.summary.key_point_finding import IN_A_GROUP, Finder
from protolens_jax.summary.masked import MaskedTexts
from protolens_jax.summary.naming import Namer

_HALF_CENTRED = 200
"""The origin is the mean of a label's n clauses, shrunk by n / (n + this), since few clauses say little of it."""


class _LabelPoints(NamedTuple):
    """The key points of one label.

    Attributes:
        origin: What is taken from a clause's vector before it is compared with the `centres`.
        least: The closeness that each centre asks of a clause.
        numbers: The key point of each centre.
        general: The key point for bare verdicts, or `NONE`.
    """

    label: int
    origin: np.ndarray
    centres: np.ndarray
    least: np.ndarray
    numbers: np.ndarray
    general: int


def _fewest_texts(n_texts: int) -> int:
    """A key point needs one text among under 100, two among under 1,000, and otherwise three."""
    if n_texts < 100:
        return 1
    return 2 if n_texts < 1000 else 3


def _are_verdicts(centres: np.ndarray, particulars: ClausePool, verdicts: ClausePool) -> np.ndarray:
    """Say whether most clauses near each centre are bare verdicts. Its own are then verdicts that were misread."""

    def count_near(pool: ClausePool) -> np.ndarray:
        nearest, closeness = pool.nearest(centres)
        return np.bincount(nearest[closeness >= IN_A_GROUP], minlength=len(centres))

    return np.asarray(count_near(verdicts) > count_near(particulars))


class KeyPoints:
    """The key points of a sample of `clauses`, for each of the `labels`.

    Attributes:
        names: Each one's clause, masked.
        labels: The number of each one's label.
        is_general: Whether each is the one that has its label's bare verdicts.
    """

    def __init__(self, clauses: Clauses, labels: Sequence[int], masked_texts: MaskedTexts) -> None:
        self.names: list[str] = []
        n_texts = len(np.unique(clauses.labelled.texts))
        fewest_texts = _fewest_texts(n_texts)
        finder = Finder(clauses, Namer(clauses, masked_texts), fewest_texts)
        self._labels: list[int] = []
        self._of_labels = [self._add_label(finder, label) for label in labels]
        self.labels = np.array(self._labels, np.intp)
        self.is_general = np.isin(np.arange(len(self.names)), [of_label.general for of_label in self._of_labels])

    def _add(self, name: str, label: int) -> int:
        self.names.append(name)
        self._labels.append(label)
        return len(self.names) - 1

    def _add_label(self, finder: Finder, label: int) -> _LabelPoints:
        clauses = finder.clauses
        numbers, strengths = with_label(clauses, label, clauses.is_particular)
        distinct = distinct_places([clauses.strings[number] for number in numbers.tolist()])
        origin = clauses.point_vectors(numbers[distinct]).sum(axis=0) / (len(distinct) + _HALF_CENTRED)
        particulars = pool_clauses(clauses, numbers, strengths, origin)
        points = finder.find(particulars)
        _, least = particulars.share_out(points)

        verdicts = pool_clauses(clauses, *with_label(clauses, label, clauses.is_verdict), origin)
        typical = finder.name(verdicts, np.arange(len(verdicts.rows)))
        general = self._add(typical.names[0], label) if len(typical.names) else NONE
        are_general = _are_verdicts(points.vectors, particulars, verdicts) & (general != NONE)
        added = [general if are_general[at] else self._add(name, label) for at, name in enumerate(points.names)]
        return _LabelPoints(label, origin, points.vectors, least, np.array(added, np.intp), general)

    def match(self, clauses: Clauses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the clauses that have a key point, that key point, and their closeness to it."""
        found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))]
        is_verdict = clauses.is_verdict
        for of_label in self._of_labels:
            particulars, strengths = with_label(clauses, of_label.label, clauses.is_particular)
            pool = pool_clauses(clauses, particulars, strengths, of_label.origin)
            nearest, closeness = pool.nearest(of_label.centres)
            matched = where_close_enough(nearest, closeness, of_label.least) != NONE
            found.append((pool.clauses[matched], of_label.numbers[nearest[matched]], closeness[matched]))
            if of_label.general != NONE:
                verdicts, strengths = with_label(clauses, of_label.label, is_verdict)
                found.append((verdicts, np.full(len(verdicts), of_label.general), strengths))
        numbers, points, closeness = map(np.concatenate, zip(*found, strict=True))
        return numbers, points, closeness
