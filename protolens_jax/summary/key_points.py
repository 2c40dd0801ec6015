"""Key points: each is a real clause, with the clauses of its label that say the same."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.runtime.score import normalised
from protolens_jax.summary.clauses import NONE, Clauses
from protolens_jax.summary.grouping import MOST_LINKED, centres_of, find_nearest, link_by_mean, members_of
from protolens_jax.summary.masked import MaskedTexts
from protolens_jax.summary.naming import choose_name

_LINKED_FROM = 0.38
"""Clauses are one group if the mean cosine between them reaches this."""
_IN_A_GROUP = 0.3
"""A group is named after the clauses that have this closeness to its centre."""
_LEAST_CLOSENESS = (0.14, 0.61)
"""A key point's first clause needs the first closeness, and the need grows to the second with their number. Where many
clauses lie near, many that say something else do too, and the large key points are the ones that get quoted."""
_LARGE = 0.35
"""A key point is large if its wordings are this many times the root of all its label's."""
_SURE = 0.95
_MOST_DOUBT = 0.2
"""A clause's closeness is its cosine, less as much as its label's strength is under `_SURE`, up to this."""
_SHORT_AND_LONG = (8, 20)
_DOUBT_OF_LENGTH = 0.1
"""A long clause loses up to this much more, since it says other things too."""
_NEAR_COPIES = 0.7
"""Key points that have this cosine are one."""
_NAME_SHARE = 0.4
"""A key point lies this far from its group's centre towards its name, so that its clauses say what that says."""
_ROUNDS = (8, 3, 1, 1)
"""Each round links the clauses that have no key point yet, and keeps the groups with this many different ones. So a
wording has its own key point only if it is near to no larger one, however often it is copied."""
_HALF_CENTRED = 200
"""What a label's clauses have in common is taken out of their vectors, and half of it if they are this many."""


class _Space(NamedTuple):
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


class _Candidates(NamedTuple):
    """Some `clauses` of one label, with their `rows`, centred `vectors`, and the `doubts` about their label."""

    clauses: np.ndarray
    rows: np.ndarray
    vectors: np.ndarray
    doubts: np.ndarray

    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each one's nearest centre, and its closeness to that."""
        nearest, cosines = find_nearest(self.vectors, centres)
        return nearest, cosines - self.doubts

    def share_out(self, centres: np.ndarray, distinct: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each one's centre or `NONE`, and each centre's least closeness, which its `distinct` clauses decide."""
        nearest, closeness = self.nearest(centres)
        lowest, highest = _LEAST_CLOSENESS
        large = max(_LARGE * math.sqrt(len(distinct)), 2)
        least = np.full(len(centres), highest)
        for members in members_of(nearest[distinct]):
            ordered = np.sort(closeness[distinct[members]])[::-1]
            needed = np.interp(np.sqrt(np.arange(len(members)) / large), [0, 1], [lowest, highest])
            n_kept = max((ordered >= needed).sum(), 1)
            least[nearest[distinct[members[0]]]] = max(needed[n_kept - 1], np.append(ordered, -1)[n_kept] + 1e-6)
        return np.where(closeness >= np.append(least, np.inf)[nearest], nearest, NONE), least

    def count_texts(self, members: np.ndarray) -> int:
        return len(np.unique(self.rows[members]))


class _Point(NamedTuple):
    name: str
    vector: np.ndarray


def _with_label(clauses: Clauses, label: int, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the `wanted` clauses that have this label, and its strength in each."""
    numbers, labels, strengths = clauses.labelled.labels
    chosen = (labels == label) & wanted[numbers]
    return numbers[chosen], strengths[chosen]


def _candidates(clauses: Clauses, numbers: np.ndarray, strengths: np.ndarray, origin: np.ndarray) -> _Candidates:
    vectors = normalised(clauses.point_vectors(numbers) - origin)
    n_words = [len(clauses.strings[number].split()) for number in numbers.tolist()]
    doubts = (_SURE - strengths).clip(0, _MOST_DOUBT) + np.interp(n_words, _SHORT_AND_LONG, [0, _DOUBT_OF_LENGTH])
    return _Candidates(numbers, clauses.labelled.texts[numbers], vectors, doubts)


def _distinct(clauses: Clauses, numbers: np.ndarray) -> np.ndarray:
    """Give the place of one copy of each clause, in random order."""
    places = {clauses.strings[number].lower(): place for place, number in enumerate(numbers.tolist())}
    return np.random.default_rng(0).permutation(np.array(list(places.values()), np.intp))


def _link(candidates: _Candidates, free: np.ndarray, distinct: np.ndarray, fewest_wordings: int) -> list[np.ndarray]:
    """Group the clauses that are `free`, and give the members of each group, the largest first."""
    linked = candidates.vectors[distinct[free[distinct]][:MOST_LINKED]]
    groups = [own for own in members_of(link_by_mean(linked, _LINKED_FROM)) if len(own) >= fewest_wordings]
    near_copies = members_of(link_by_mean(centres_of(linked, groups), _NEAR_COPIES))
    groups = [np.concatenate([groups[place] for place in places]) for places in near_copies]
    nearest, closeness = candidates.nearest(centres_of(linked, groups))
    is_a_member = free & (closeness >= _IN_A_GROUP)
    return sorted(members_of(np.where(is_a_member, nearest, NONE)), key=len, reverse=True)


class _Finder(NamedTuple):
    """Finds key points among `clauses`. Each must be in `fewest_texts`."""

    clauses: Clauses
    masked_texts: MaskedTexts
    fewest_texts: int

    def name(self, candidates: _Candidates, members: np.ndarray) -> _Point | None:
        """Make a key point of these clauses, unless none of them is short enough to name it."""
        (centre,) = centres_of(candidates.vectors, [members])
        closeness = candidates.vectors[members] @ centre - candidates.doubts[members]
        chosen = choose_name(self.clauses, candidates.clauses[members], closeness, self.masked_texts)
        if chosen is None:
            return None
        place, name = chosen
        return _Point(name, normalised((1 - _NAME_SHARE) * centre + _NAME_SHARE * candidates.vectors[members[place]]))

    def find(self, candidates: _Candidates, distinct: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Give the key points' names and vectors."""
        names: list[str] = []
        vectors = candidates.vectors[:0]
        for fewest_wordings in _ROUNDS:
            free = candidates.share_out(vectors, distinct)[0] == NONE
            for members in _link(candidates, free, distinct, fewest_wordings):
                point = self.name(candidates, members) if candidates.count_texts(members) >= self.fewest_texts else None
                if point and (vectors @ point.vector < _NEAR_COPIES).all():
                    names.append(point.name)
                    vectors = np.vstack([vectors, point.vector])

            nearest, _ = candidates.share_out(vectors, distinct)
            kept = [nearest[own[0]] for own in members_of(nearest) if candidates.count_texts(own) >= self.fewest_texts]
            names = [names[place] for place in kept]
            vectors = vectors[kept]
        return names, vectors


def _are_verdicts(centres: np.ndarray, particulars: _Candidates, verdicts: _Candidates) -> np.ndarray:
    """Say whether most clauses near each centre are bare verdicts. Its own are then verdicts that were misread."""

    def count_near(candidates: _Candidates) -> np.ndarray:
        nearest, closeness = candidates.nearest(centres)
        return np.bincount(nearest[closeness >= _IN_A_GROUP], minlength=len(centres))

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
        finder = _Finder(clauses, masked_texts, fewest_texts=int(math.log10(np.clip(n_texts, 10, 1000))))
        self._labels: list[int] = []
        self._spaces = [self._add_label(finder, label) for label in labels]
        self.labels = np.array(self._labels, np.intp)
        self.is_general = np.isin(np.arange(len(self.names)), [space.general for space in self._spaces])

    def _add(self, name: str, label: int) -> int:
        self.names.append(name)
        self._labels.append(label)
        return len(self.names) - 1

    def _add_label(self, finder: _Finder, label: int) -> _Space:
        clauses = finder.clauses
        numbers, strengths = _with_label(clauses, label, clauses.is_particular)
        distinct = _distinct(clauses, numbers)
        origin = clauses.point_vectors(numbers[distinct]).sum(axis=0) / (len(distinct) + _HALF_CENTRED)
        particulars = _candidates(clauses, numbers, strengths, origin)
        names, centres = finder.find(particulars, distinct)
        _, least = particulars.share_out(centres, distinct)

        verdicts = _candidates(clauses, *_with_label(clauses, label, clauses.is_verdict), origin)
        typical = finder.name(verdicts, np.arange(len(verdicts.rows))) if len(verdicts.rows) else None
        general = self._add(typical.name, label) if typical else NONE
        are_general = _are_verdicts(centres, particulars, verdicts) & (general != NONE)
        points = [general if are_general[place] else self._add(name, label) for place, name in enumerate(names)]
        return _Space(label, origin, centres, least, np.array(points, np.intp), general)

    def match(self, clauses: Clauses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the clauses that have a key point, that key point, and their closeness to it."""
        found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))]
        is_verdict = clauses.is_verdict
        for space in self._spaces:
            candidates = _candidates(clauses, *_with_label(clauses, space.label, clauses.is_particular), space.origin)
            nearest, closeness = candidates.nearest(space.centres)
            matched = closeness >= np.append(space.least, np.inf)[nearest]
            found.append((candidates.clauses[matched], space.numbers[nearest[matched]], closeness[matched]))
            if space.general != NONE:
                verdicts, strengths = _with_label(clauses, space.label, is_verdict)
                found.append((verdicts, np.full(len(verdicts), space.general), strengths))
        numbers, points, closeness = map(np.concatenate, zip(*found, strict=True))
        return numbers, points, closeness
