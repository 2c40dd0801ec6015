"""Test which counts have a share in one group that chance would not give."""

from typing import NamedTuple

import numpy as np
from scipy.stats import false_discovery_control, hypergeom

FALSE_DISCOVERY_RATE = 0.02
"""Of the changes that are called significant, about this share may be chance."""
_FULL_WEIGHT = 60
"""A test of this many texts has all the weight that a test can have."""


class Changes(NamedTuple):
    """One entry for each theme, or key point, and each group that has others to compare with.

    Significant rises come first, and otherwise those that are least likely by chance.
    """

    themes: np.ndarray
    groups: np.ndarray
    shares: np.ndarray
    shares_before: np.ndarray
    significant: np.ndarray

    def take(self, places: np.ndarray) -> "Changes":
        return Changes(*(column[places] for column in self))


def _mark_discoveries(p: np.ndarray, n_texts: np.ndarray) -> np.ndarray:
    """Apply Benjamini and Hochberg's procedure, with more weight on the tests of more texts (Genovese et al. 2006).

    Most key points are in too few texts to show a change, and would otherwise make the others' harder to find.
    """
    if not len(p):
        return np.zeros(0, bool)
    weights = np.minimum(n_texts, _FULL_WEIGHT) ** 2
    weighted = np.minimum(p * weights.mean() / weights, 1)
    return np.asarray(false_discovery_control(weighted) <= FALSE_DISCOVERY_RATE)


def _fishers_p(own: np.ndarray, size: np.ndarray, rest: np.ndarray, their_size: np.ndarray) -> np.ndarray:
    """Give the two-sided p-value of each count in a group, beside the count in the others."""
    if not len(own):
        return np.empty(0)
    chance = hypergeom(size + their_size, own + rest, size)
    smaller_tail = np.minimum(chance.cdf(own), chance.sf(own - 1))
    return np.asarray(np.minimum(2 * smaller_tail, 1.0))


def find_changes(counts: np.ndarray, sizes: np.ndarray, *, in_order: bool) -> Changes:
    """Test which themes have a share in one group that chance would not give. `counts` are of texts, [themes, groups].

    A period is compared with all before it, the second of two groups with the first, and any other with the rest.
    The test is Fisher's, two-sided, and the rate of false discoveries is bounded.
    """
    has_others = np.ones(len(sizes), bool)
    if in_order or len(sizes) <= 2:
        others = np.cumsum(counts, axis=1) - counts
        their_sizes = np.cumsum(sizes) - sizes
        has_others[:1] = False
    else:
        others = counts.sum(axis=1, keepdims=True) - counts
        their_sizes = sizes.sum() - sizes
    themes, groups = np.nonzero((counts + others > 0) & has_others)
    own = counts[themes, groups]
    rest = others[themes, groups]
    size = sizes[groups]
    their_size = their_sizes[groups]
    p = _fishers_p(own, size, rest, their_size)
    significant = _mark_discoveries(p, own + rest)
    shares = own / size
    before = rest / their_size
    order = np.lexsort((-np.abs(shares - before), p, ~(significant & (shares > before))))
    return Changes(themes, groups, shares, before, significant).take(order)
