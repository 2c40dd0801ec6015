"""Find the key points among the clauses of one label, in rounds that go from the large to the small."""

from typing import NamedTuple

import numpy as np

from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.summary.clauses import NONE, Clauses
from protolens_jax.summary.closeness import ClausePool, Points
from protolens_jax.summary.grouping import MOST_LINKED, centres_of, link_by_mean, members_of
from protolens_jax.summary.labelling import join_parts
from protolens_jax.summary.naming import Namer

IN_A_GROUP = 0.3
"""A group is named after the clauses that have this closeness to its centre."""
_NAME_SHARE = 0.4
"""A key point lies this far from its group's centre towards its name, so that its clauses say what that says."""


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
_ROUNDS_BY_FEWEST_TEXTS = {
    1: (_TIGHT_ROUND, _TIGHT_ROUND, _TIGHT_ROUND),
    2: (*_FIRST_ROUNDS, _TIGHT_ROUND, _TIGHT_ROUND),
    3: (*_FIRST_ROUNDS, _LOOSE_ROUND, _LOOSE_ROUND),
}
"""Where a key point needs under three texts, links are tight. Two clauses that are loosely alike are too little."""


def _link(pool: ClausePool, free: np.ndarray, rules: _Round) -> list[np.ndarray]:
    """Group the clauses that are `free`, and give the members of each group, the largest first."""
    distinct = pool.distinct
    linked = pool.vectors[distinct[free[distinct]][:MOST_LINKED]]
    groups = members_of(link_by_mean(linked, rules.linked_from))
    groups = [members for members in groups if len(members) >= rules.fewest_wordings]
    near_copies = members_of(link_by_mean(centres_of(linked, groups), rules.near_copies))
    groups = [np.concatenate([groups[place] for place in places]) for places in near_copies]
    nearest, closeness = pool.nearest(centres_of(linked, groups))
    is_a_member = free & (closeness >= IN_A_GROUP)
    return sorted(members_of(np.where(is_a_member, nearest, NONE)), key=len, reverse=True)


class Finder(NamedTuple):
    """Finds key points among `clauses`. Each must be in `fewest_texts`."""

    clauses: Clauses
    namer: Namer
    fewest_texts: int

    def name(self, pool: ClausePool, members: np.ndarray) -> Points:
        """Make one key point of these clauses, or none if they are too few or none is short enough to name it."""
        none = Points.none(pool.vectors.shape[1])
        if not self._is_common_enough(pool, members):
            return none
        (centre,) = centres_of(pool.vectors, [members])
        closeness = pool.vectors[members] @ centre - pool.doubts[members]
        name = self.namer.choose(pool.clauses[members], closeness)
        if name is None:
            return none
        vector = normalised((1 - _NAME_SHARE) * centre + _NAME_SHARE * pool.vectors[members[name.place]])
        return Points(np.array([name.text], object), vector[None], np.array([name.unshared_claims]))

    def _is_common_enough(self, pool: ClausePool, members: np.ndarray) -> bool:
        return len(np.unique(pool.rows[members])) >= self.fewest_texts

    def find(self, pool: ClausePool) -> Points:
        points = Points.none(pool.vectors.shape[1])
        for rules in _ROUNDS_BY_FEWEST_TEXTS[self.fewest_texts]:
            owners, _ = pool.share_out(points)
            for members in _link(pool, owners == NONE, rules):
                point = self.name(pool, members)
                if len(point.names) and (points.vectors @ point.vectors.T < rules.near_copies).all():
                    points = join_parts([points, point])

            owners, _ = pool.share_out(points)
            kept = [owners[members[0]] for members in members_of(owners) if self._is_common_enough(pool, members)]
            points = points.take(kept)
        return points
