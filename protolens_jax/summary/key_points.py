"""Key points: each is a real clause, with the clauses of its label that say the same."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.runtime.score import normalised
from protolens_jax.summary.clauses import NONE, Clauses
from protolens_jax.summary.grouping import MOST_LINKED, centres_of, find_nearest, link_by_mean, members_of, one_of_each
from protolens_jax.summary.labelling import join_parts
from protolens_jax.summary.masked import MaskedTexts
from protolens_jax.summary.naming import Namer

_IN_A_GROUP = 0.3
"""A group is named after the clauses that have this closeness to its centre."""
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
_NAME_SHARE = 0.4
"""A key point lies this far from its group's centre towards its name, so that its clauses say what that says."""
_HALF_CENTRED = 200
"""What a label's clauses have in common is taken out of their vectors, and half of it if they are this many."""


class _Round(NamedTuple):
    """A round groups the clauses that have no key point yet.

    Attributes:
        linked_from: Clauses are one group if the mean cosine between them reaches this.
        fewest_wordings: A group needs this many different clauses. So a wording has its own key point only if it is
            near to no larger one, however often it is copied.
        near_copies: Groups that have this cosine are one, and one that has it with a key point makes no other.
    """

    linked_from: float
    fewest_wordings: int
    near_copies: float


_FIRST_ROUNDS = (
    _Round(linked_from=0.55, fewest_wordings=12, near_copies=0.75),
    _Round(linked_from=0.38, fewest_wordings=8, near_copies=0.7),
    _Round(linked_from=0.38, fewest_wordings=3, near_copies=0.75),
)
"""The first links tightly, which keeps a dirty carpet apart from a dirty bathroom where many speak of each."""
_LOOSE_ROUND = _Round(linked_from=0.38, fewest_wordings=1, near_copies=0.85)
_TIGHT_ROUND = _Round(linked_from=0.52, fewest_wordings=1, near_copies=0.7)
_ROUNDS = {
    1: (_TIGHT_ROUND, _TIGHT_ROUND, _TIGHT_ROUND),
    2: (*_FIRST_ROUNDS, _TIGHT_ROUND, _TIGHT_ROUND),
    3: (*_FIRST_ROUNDS, _LOOSE_ROUND, _LOOSE_ROUND),
}
"""These depend on the fewest texts that a key point needs. Two clauses that are loosely alike are too little."""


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


class _Points(NamedTuple):
    """Key points' `names` and `vectors`, and how much each name `claims` that its clauses do not share."""

    names: np.ndarray
    vectors: np.ndarray
    claims: np.ndarray

    @classmethod
    def none(cls, dim: int) -> "_Points":
        return cls(np.empty(0, object), np.empty((0, dim), np.float32), np.empty(0))

    def take(self, places: Sequence[int]) -> "_Points":
        return _Points(*(column[list(places)] for column in self))


def _least_closeness(closeness: np.ndarray, claims: float, large: float) -> float:
    """Say what a key point asks of a clause. `closeness` is that of each wording that lies nearest to it."""
    lowest, highest = _LEAST_CLOSENESS
    highest += _FOR_EACH_CLAIM * min(claims, _MOST_CLAIMS)
    ordered = np.sort(closeness)[::-1]
    needed = np.interp(np.sqrt(np.arange(len(ordered)) / large), [0, 1], [lowest, highest])
    n_kept = max((ordered >= needed).sum(), 1)
    first_left_out = ordered[n_kept] if n_kept < len(ordered) else -1
    return float(max(needed[n_kept - 1], first_left_out + 1e-6))


class _Candidates(NamedTuple):
    """Some `clauses` of one label, with their `rows`, centred `vectors`, and the `doubts` about their label.

    `distinct` has the place of one copy of each wording.
    """

    clauses: np.ndarray
    rows: np.ndarray
    vectors: np.ndarray
    doubts: np.ndarray
    distinct: np.ndarray

    def nearest(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each one's nearest centre, and its closeness to that."""
        nearest, cosines = find_nearest(self.vectors, centres)
        return nearest, cosines - self.doubts

    def share_out(self, points: _Points) -> tuple[np.ndarray, np.ndarray]:
        """Give each one's key point or `NONE`, and the least closeness of each key point."""
        nearest, closeness = self.nearest(points.vectors)
        large = max(_LARGE * math.sqrt(len(self.distinct)), 2)
        least = np.full(len(points.names), _LEAST_CLOSENESS[1])
        for members in members_of(nearest[self.distinct]):
            wordings = self.distinct[members]
            point = nearest[wordings[0]]
            least[point] = _least_closeness(closeness[wordings], points.claims[point], large)
        return _where_close_enough(nearest, closeness, least), least


def _where_close_enough(nearest: np.ndarray, closeness: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Keep each clause's `nearest` key point if it has that one's `least` closeness, and otherwise give `NONE`."""
    needed = np.append(least, np.inf)[nearest]
    return np.where(closeness >= needed, nearest, NONE)


def _with_label(clauses: Clauses, label: int, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the `wanted` clauses that have this label, and its strength in each."""
    numbers, labels, strengths = clauses.labelled.labels
    chosen = (labels == label) & wanted[numbers]
    return numbers[chosen], strengths[chosen]


def _distinct(clauses: Clauses, numbers: np.ndarray) -> np.ndarray:
    """Give the place of one copy of each clause, in random order."""
    places = one_of_each([clauses.strings[number] for number in numbers.tolist()])
    return np.random.default_rng(0).permutation(places)


def _candidates(clauses: Clauses, numbers: np.ndarray, strengths: np.ndarray, origin: np.ndarray) -> _Candidates:
    vectors = normalised(clauses.point_vectors(numbers) - origin)
    n_words = [len(clauses.strings[number].split()) for number in numbers.tolist()]
    doubts = (_SURE - strengths).clip(0, _MOST_DOUBT) + np.interp(n_words, _SHORT_AND_LONG, [0, _DOUBT_OF_LENGTH])
    return _Candidates(numbers, clauses.labelled.texts[numbers], vectors, doubts, _distinct(clauses, numbers))


def _link(candidates: _Candidates, free: np.ndarray, rules: _Round) -> list[np.ndarray]:
    """Group the clauses that are `free`, and give the members of each group, the largest first."""
    distinct = candidates.distinct
    linked = candidates.vectors[distinct[free[distinct]][:MOST_LINKED]]
    groups = members_of(link_by_mean(linked, rules.linked_from))
    groups = [members for members in groups if len(members) >= rules.fewest_wordings]
    near_copies = members_of(link_by_mean(centres_of(linked, groups), rules.near_copies))
    groups = [np.concatenate([groups[place] for place in places]) for places in near_copies]
    nearest, closeness = candidates.nearest(centres_of(linked, groups))
    is_a_member = free & (closeness >= _IN_A_GROUP)
    return sorted(members_of(np.where(is_a_member, nearest, NONE)), key=len, reverse=True)


class _Finder(NamedTuple):
    """Finds key points among `clauses`. Each must be in `fewest_texts`."""

    clauses: Clauses
    namer: Namer
    fewest_texts: int

    def name(self, candidates: _Candidates, members: np.ndarray) -> _Points:
        """Make one key point of these clauses, or none if they are too few or none is short enough to name it."""
        none = _Points.none(candidates.vectors.shape[1])
        if not self._is_common_enough(candidates, members):
            return none
        (centre,) = centres_of(candidates.vectors, [members])
        closeness = candidates.vectors[members] @ centre - candidates.doubts[members]
        name = self.namer.choose(candidates.clauses[members], closeness)
        if name is None:
            return none
        vector = normalised((1 - _NAME_SHARE) * centre + _NAME_SHARE * candidates.vectors[members[name.place]])
        return _Points(np.array([name.text], object), vector[None], np.array([name.unshared_claims]))

    def _is_common_enough(self, candidates: _Candidates, members: np.ndarray) -> bool:
        return len(np.unique(candidates.rows[members])) >= self.fewest_texts

    def find(self, candidates: _Candidates) -> _Points:
        points = _Points.none(candidates.vectors.shape[1])
        for rules in _ROUNDS[self.fewest_texts]:
            owners, _ = candidates.share_out(points)
            for members in _link(candidates, owners == NONE, rules):
                point = self.name(candidates, members)
                if len(point.names) and (points.vectors @ point.vectors.T < rules.near_copies).all():
                    points = join_parts([points, point])

            owners, _ = candidates.share_out(points)
            kept = [owners[members[0]] for members in members_of(owners) if self._is_common_enough(candidates, members)]
            points = points.take(kept)
        return points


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
        finder = _Finder(
            clauses, Namer(clauses, masked_texts), fewest_texts=int(math.log10(np.clip(n_texts, 10, 1000)))
        )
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
        points = finder.find(particulars)
        _, least = particulars.share_out(points)

        verdicts = _candidates(clauses, *_with_label(clauses, label, clauses.is_verdict), origin)
        typical = finder.name(verdicts, np.arange(len(verdicts.rows)))
        general = self._add(typical.names[0], label) if len(typical.names) else NONE
        are_general = _are_verdicts(points.vectors, particulars, verdicts) & (general != NONE)
        added = [general if are_general[at] else self._add(name, label) for at, name in enumerate(points.names)]
        return _Space(label, origin, points.vectors, least, np.array(added, np.intp), general)

    def match(self, clauses: Clauses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the clauses that have a key point, that key point, and their closeness to it."""
        found = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))]
        is_verdict = clauses.is_verdict
        for space in self._spaces:
            candidates = _candidates(clauses, *_with_label(clauses, space.label, clauses.is_particular), space.origin)
            nearest, closeness = candidates.nearest(space.centres)
            matched = _where_close_enough(nearest, closeness, space.least) != NONE
            found.append((candidates.clauses[matched], space.numbers[nearest[matched]], closeness[matched]))
            if space.general != NONE:
                verdicts, strengths = _with_label(clauses, space.label, is_verdict)
                found.append((verdicts, np.full(len(verdicts), space.general), strengths))
        numbers, points, closeness = map(np.concatenate, zip(*found, strict=True))
        return numbers, points, closeness
