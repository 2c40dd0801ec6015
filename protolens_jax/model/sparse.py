"""`NearestMixture` and `best_match` for prediction on the host, on the windows of many texts end to end.

A window matches at most one prototype of each class, so this works on those matches alone: no padding, nothing to
compile, and no array of windows by prototypes beyond the cosines. A test holds it equal to the network.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from protolens_jax.config import ModelConfig
from protolens_jax.model import best_match, nearest
from protolens_jax.model.mixture import MIN_WIDTH


class Matches(NamedTuple):
    """One entry for each match, in the order of the `windows`, which are counted over all `texts`."""

    texts: np.ndarray
    windows: np.ndarray
    prototypes: np.ndarray
    cosines: np.ndarray


def by_class(owners: np.ndarray) -> np.ndarray:
    """The prototypes of each class that has any, [C, most]. A shorter row ends with copies of its first."""
    members = [np.flatnonzero(column) for column in owners.T if column.any()]
    most = max(map(len, members))
    return np.array([[*own, *[own[0]] * (most - len(own))] for own in members])


def matches(cosines: np.ndarray, members: np.ndarray, counts: np.ndarray, threshold: float) -> Matches:
    """`cosines`, [W, C * most], are with the prototypes in the order of `members`. `counts` are each text's windows."""
    rows = cosines.reshape(-1, members.shape[1])
    places = rows.argmax(axis=1)
    best = rows[np.arange(len(rows)), places]
    found = np.flatnonzero(best > threshold)
    windows, classes = np.divmod(found, len(members))
    texts = np.repeat(np.arange(len(counts)), counts)[windows]
    return Matches(texts, windows, members[classes, places[found]], best[found])


def _neighbours(found: Matches, n_prototypes: int) -> tuple[np.ndarray, np.ndarray]:
    """The entry of the same prototype in the window before, and after. The last place, past the entries, is none."""
    order = np.argsort(found.prototypes.astype(np.min_scalar_type(n_prototypes)), kind="stable")
    left, right = order[:-1], order[1:]
    beside = (found.windows[left] + 1 == found.windows[right]) & (found.texts[left] == found.texts[right])
    beside &= found.prototypes[left] == found.prototypes[right]
    before, after = np.full((2, len(order) + 1), len(order))
    before[right[beside]], after[left[beside]] = left[beside], right[beside]
    return before, after


def _mlp(x: np.ndarray, params: Any) -> tuple[np.ndarray, np.ndarray]:
    for name in ("hidden_1", "hidden_2"):
        x = x @ params[name]["kernel"] + params[name]["bias"]
        x *= 0.5 + 0.5 * np.tanh(x * (math.sqrt(2 / math.pi) * (1 + 0.044715 * x * x)))
    fractions, widths = ((x @ params[name]["kernel"] + params[name]["bias"])[:, 0] for name in ("fractions", "widths"))
    return fractions, widths


def _stick_left(total: np.ndarray) -> np.ndarray:
    return -np.expm1(-(total + 1e-4)) / (total + 1e-4)


def nearest_shares(found: Matches, params: Any, config: ModelConfig, n_classes: int) -> np.ndarray:
    """Each entry's share in its prototype's score. `params` are the mixture's."""
    excess, sides = found.cosines - config.match_threshold, _neighbours(found, config.n_prototypes)
    onset, padded = np.minimum(excess * (n_classes / nearest.ONSET), 1.0), np.append(excess, np.float32(0))
    fractions, widths = _mlp(4.0 * np.column_stack([excess, *(padded[side[:-1]] for side in sides)]), params)
    active, room = np.logaddexp(fractions + nearest.FIRST_LOG_ODDS, 0.0) * onset, config.max_width - MIN_WIDTH
    widths = MIN_WIDTH + room * expit(widths - 2.0 - math.log(room))
    cells = found.texts * config.n_prototypes + found.prototypes
    left = _stick_left(np.bincount(cells, active)[cells])
    weights = left / _stick_left(active)
    sources, widths, onsets = (np.append(x, 0.0) for x in (active * left, widths, onset))
    for side in sides:
        at, unbroken = side[:-1], 1.0
        for distance in range(1, nearest.reach(config.ramp, config.max_width) + 1):
            mask = np.clip((config.ramp + widths[at] - (distance - 0.5)) / config.ramp, 0.0, 1.0)
            weights += unbroken * sources[at] * mask
            at, unbroken = side[at], unbroken * onsets[at]
    matched = excess * onset * weights
    crowd = np.bincount(found.texts, np.square(matched))[found.texts] / n_classes
    return (nearest.GAIN * matched / np.sqrt(1.0 + nearest.CROWDING * crowd)).astype(np.float32)


def best_shares(found: Matches, owners: np.ndarray, threshold: float) -> np.ndarray:
    """`nearest_shares` for several labels: zero for all but each label's first best match in each text."""
    cells = found.texts * owners.shape[1] + owners.argmax(axis=1)[found.prototypes]
    order = np.lexsort((-found.cosines, cells))
    best, shares = order[np.diff(cells[order], prepend=-1) != 0], np.zeros_like(found.cosines)
    shares[best] = best_match.GAIN * (found.cosines[best] - threshold)
    return shares
