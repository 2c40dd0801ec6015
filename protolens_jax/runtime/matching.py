"""The default score for prediction, on the windows of many texts end to end.

A window matches at most one prototype of each class, so this works on those matches alone: no padding, nothing to
compile, and no array of windows by prototypes beyond the cosines. A property test holds it equal to `model/network.py`.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..text.ragged import longest_first
from .prediction import Matches
from .space import dense, gelu, normalised
from .targets import Rating, Targets
from .tensors import Params

MIN_WIDTH = 0.25
"""A density that is evaluated at whole positions grows without bound as its width goes to zero."""
TIE = 1e-5
"""Cosines that differ by less are equal but for rounding, as those of a repeated clause are. The first one wins."""
_LONGEST_REACH = 8
_COSINES_PER_BLOCK = 600_000


def reach(ramp: float, max_width: float) -> int:
    """The most windows to either side that a mask covers."""
    return min(math.ceil(ramp + max_width + 0.5) - 1, _LONGEST_REACH)


def by_class(owners: np.ndarray) -> np.ndarray:
    """The prototypes of each class that has any, [C, most]. A shorter row ends with copies of its first."""
    members = [np.flatnonzero(column) for column in owners.T if column.any()]
    most = max(map(len, members))
    return np.array([[*own, *[own[0]] * (most - len(own))] for own in members])


def _neighbours(found: Matches, n_prototypes: int) -> tuple[np.ndarray, np.ndarray]:
    """The entry of the same prototype in the window before, and after. The last place, past the entries, is none."""
    order = np.argsort(found.prototypes.astype(np.min_scalar_type(n_prototypes)), kind="stable")
    left, right = order[:-1], order[1:]
    beside = (found.windows[left] + 1 == found.windows[right]) & (found.texts[left] == found.texts[right])
    beside &= found.prototypes[left] == found.prototypes[right]
    before, after = np.full((2, len(order) + 1), len(order))
    before[right[beside]], after[left[beside]] = left[beside], right[beside]
    return before, after


def _stick_left(total: np.ndarray) -> np.ndarray:
    return -np.expm1(-(total + 1e-4)) / (total + 1e-4)


def _closest(cosines: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each text and column, the highest cosine and its window. Each step takes all texts one window further."""
    order, counts = longest_first(np.diff(edges))
    best, places = (
        np.zeros((len(order), cosines.shape[1]), kind) for kind in (np.float32, np.min_scalar_type(len(counts)))
    )
    best[: sum(counts[:1])] = -2.0
    for step, count in enumerate(counts):
        row = cosines.take(edges[order[:count]] + step, 0)
        np.maximum(places[:count], (row > best[:count] + TIE) * places.dtype.type(step), out=places[:count])
        np.maximum(best[:count], row, out=best[:count])
    back = np.argsort(order)
    return best[back], places[back]


def _stick_and_width(x: np.ndarray, params: Params) -> tuple[np.ndarray, np.ndarray]:
    """Eq 3."""
    x = gelu(dense(gelu(dense(x, params["hidden_1"])), params["hidden_2"]))
    return dense(x, params["fractions"])[:, 0], dense(x, params["widths"])[:, 0]


class Matcher:
    """From windows' unit vectors, or their coordinates in `basis`, to the table of matches."""

    def __init__(
        self, params: Params, settings: Mapping[str, Any], targets: Targets, basis: np.ndarray | None = None
    ) -> None:
        self._params, self._targets, self._members = params, targets, by_class(params["owners"])
        self._constants = {name: float(value) for name, value in params["constants"].items()}
        self._columns, self._n_classes = np.unique(self._members, return_index=True)[1], params["owners"].shape[1]
        prototypes = normalised(params["prototypes"][self._members.ravel()]).T
        self._prototypes = prototypes if basis is None else basis @ prototypes
        self._threshold, self._ramp, self._max_width = (
            settings[f"model.{name}"] for name in ("match_threshold", "ramp", "max_width")
        )

    def _nearest_shares(self, found: Matches) -> np.ndarray:
        """`NearestMixture`."""
        k, n_classes, ramp, constants = len(self._columns), self._n_classes, self._ramp, self._constants
        excess, sides = found.cosines - self._threshold, _neighbours(found, k)
        onset, beside = np.minimum(excess * (n_classes / constants["onset"]), 1.0), np.append(excess, np.float32(0))
        around = np.column_stack([excess, *(beside[side[:-1]] for side in sides)])
        fractions, widths = _stick_and_width(4.0 * around, self._params["mixture"])
        active, room = np.logaddexp(fractions + constants["first_log_odds"], 0.0) * onset, self._max_width - MIN_WIDTH
        widths = MIN_WIDTH + room * (0.5 + 0.5 * np.tanh((widths - 2.0 - math.log(room)) / 2))
        cells = found.texts * k + found.prototypes
        left = _stick_left(np.bincount(cells, active)[cells])
        weights = left / _stick_left(active)
        sources, widths, onsets = (np.append(x, np.float64(0)) for x in (active * left, widths, onset))
        for side in sides:
            at, unbroken = side[:-1], 1.0
            for distance in range(1, reach(ramp, self._max_width) + 1):
                weights += unbroken * sources[at] * np.clip((ramp + widths[at] - (distance - 0.5)) / ramp, 0.0, 1.0)
                at, unbroken = side[at], unbroken * onsets[at]
        matched = excess * onset * weights
        if isinstance(self._targets, Rating):
            return (
                constants["rating_gain"]
                * matched
                / (constants["rating_prior"] + np.bincount(found.texts, matched)[found.texts])
            ).astype(np.float32)
        crowd = np.bincount(found.texts, np.square(matched))[found.texts] / n_classes
        return (constants["gain"] * matched / np.sqrt(1.0 + constants["crowding"] * crowd)).astype(np.float32)

    def _best_shares(self, found: Matches) -> np.ndarray:
        """`best_match`: zero for all but each label's first best match in each text."""
        cells = found.texts * self._n_classes + self._params["owners"].argmax(axis=1)[found.prototypes]
        highest = np.zeros(cells.max(initial=0) + 1, np.float32)
        np.maximum.at(highest, cells, found.cosines)
        order = np.lexsort((found.cosines < highest[cells] - TIE, cells))
        best, shares = order[np.diff(cells[order], prepend=-1) != 0], np.zeros_like(found.cosines)
        shares[best] = self._constants["best_match_gain"] * (found.cosines[best] - self._threshold)
        return shares

    def _block(self, codes: np.ndarray, edges: np.ndarray, detail: bool) -> tuple[np.ndarray, ...]:
        cosines, members, n, k = codes @ self._prototypes, self._members, len(edges) - 1, len(self._columns)
        rows = cosines.reshape(-1, members.shape[1])
        places = rows.argmax(axis=1)
        best = rows[np.arange(len(rows)), places]
        windows, classes = np.divmod(above := np.flatnonzero(best > self._threshold), len(members))
        texts = np.repeat(np.arange(n), np.diff(edges))[windows]
        found = Matches(texts, windows - edges[texts], members[classes, places[above]], best[above], best[above])
        shares = self._best_shares(found) if self._targets.several else self._nearest_shares(found)
        scores = np.bincount(texts * k + found.prototypes, shares, n * k).astype(np.float32).reshape(n, k)
        details = (
            [x.take(self._columns, 1) for x in _closest(cosines, edges)] if detail else [np.empty((n, 0), np.int8)] * 2
        )
        return (
            scores,
            best.reshape(-1, len(members)).max(axis=1),
            *details,
            *(x[shares != 0] for x in (*found[:4], shares)),
        )

    def __call__(self, codes: np.ndarray, edges: np.ndarray, *, detail: bool) -> tuple[Any, ...]:
        """The `matches`, `scores`, `closeness`, `similarity` and `extents` of a `Prediction`."""
        blocks = (edges[:-1] + np.arange(len(edges) - 1)) * self._members.size // _COSINES_PER_BLOCK
        parts = []
        for first, stop in itertools.pairwise([0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(blocks)]):
            *arrays, texts, windows, prototypes, cosines, shares = self._block(
                codes[edges[first] : edges[stop]], edges[first : stop + 1] - edges[first], detail
            )
            parts.append(
                (*arrays, texts + first, windows.astype(np.int32), prototypes.astype(np.int16), cosines, shares)
            )
        columns = list(map(np.concatenate, zip(*parts, strict=True)))
        return Matches(*columns[4:]), *columns[:4]
