"""The default score in NumPy: from windows' vectors to a table of matches, and to each prototype's score.

A window matches at most one prototype of each class, so this works on those matches alone, with no padding and nothing
to compile. `model/nearest.py` is the same score in JAX, and a property test holds the two equal.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..text.ragged import longest_first
from .arithmetic import dense, gelu, normalised
from .heads import Head
from .prediction import Matches, Prediction
from .targets import Rating, Targets
from .tensors import Params

MIN_WIDTH = 0.25
"""The least width of a Gaussian. At whole positions, its density would grow without bound as the width went to zero."""
TIE = 1e-5
"""Cosines that differ by less are equal but for rounding, as those of a repeated clause are. The first one wins."""
_LONGEST_REACH = 8
"""A mask covers at most this many windows on each side, which bounds the work."""
_COSINES_PER_BLOCK = 2_000_000
"""Texts are scored in blocks of about this many cosines, so that the arrays stay small."""
_COSINES_IN_CACHE = 100_000
"""About this many are worked out at a time, so that they are searched while they are in a core's own cache."""
_FEWEST_WINDOWS = 128
"""A matrix product is slow for fewer windows than this."""


def reach(ramp: float, max_width: float) -> int:
    """The most windows to either side that a mask covers."""
    return min(math.ceil(ramp + max_width + 0.5) - 1, _LONGEST_REACH)


def _arrange_by_class(owners: np.ndarray) -> np.ndarray:
    """Arrange the prototypes with a row for each class that has any. A short row is filled with copies of its first."""
    members = [np.flatnonzero(column).tolist() for column in owners.T if column.any()]
    most = max(map(len, members))
    return np.array([own + own[:1] * (most - len(own)) for own in members])


def _find_neighbours(matches: Matches, n_prototypes: int) -> tuple[np.ndarray, np.ndarray]:
    """Find each match's neighbours: the same prototype's matches in the windows before and after.

    A place past the last match means that there is none.
    """
    order = np.argsort(matches.prototypes.astype(np.min_scalar_type(n_prototypes)), kind="stable")
    left, right = order[:-1], order[1:]
    are_neighbours = matches.windows[left] + 1 == matches.windows[right]
    are_neighbours &= matches.texts[left] == matches.texts[right]
    are_neighbours &= matches.prototypes[left] == matches.prototypes[right]
    left = left[are_neighbours]
    right = right[are_neighbours]

    before, after = np.full((2, len(order) + 1), len(order))
    before[right] = left
    after[left] = right
    return before, after


def _stick_left(total: np.ndarray) -> np.ndarray:
    return -np.expm1(-(total + 1e-4)) / (total + 1e-4)


def _find_closest(cosines: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each prototype's highest cosine in each text, and the window that has it."""
    order, counts = longest_first(np.diff(edges))
    shape = (len(order), cosines.shape[1])
    best = np.zeros(shape, np.float32)
    places = np.zeros(shape, np.min_scalar_type(len(counts)))
    n_with_a_window = sum(counts[:1])
    best[:n_with_a_window] = -2.0
    for step, count in enumerate(counts):  # `count` texts have a window at this step.
        row = cosines.take(edges[order[:count]] + step, 0)
        is_closer = row > best[:count] + TIE
        np.maximum(places[:count], is_closer * places.dtype.type(step), out=places[:count])
        np.maximum(best[:count], row, out=best[:count])
    back = np.argsort(order)
    return best[back], places[back]


def _stick_and_width(x: np.ndarray, params: Params) -> tuple[np.ndarray, np.ndarray]:
    """Apply the MLP of Eq 3, which gives the logits of each match's stick fraction and width."""
    hidden = gelu(dense(x, params["hidden_1"]))
    hidden = gelu(dense(hidden, params["hidden_2"]))
    return dense(hidden, params["fractions"])[:, 0], dense(hidden, params["widths"])[:, 0]


class MatchResult(NamedTuple):
    """What `Matcher` finds in some texts. `Prediction` describes the fields, and calls `closest` its `extents`."""

    matches: Matches
    scores: np.ndarray
    closeness: np.ndarray
    similarity: np.ndarray
    closest: np.ndarray

    def as_prediction(self, head: Head, reader: str, counts: np.ndarray) -> Prediction:
        """Apply the head. The caller fills in any offsets, subjects, requests and unknown words."""
        return Prediction(
            logits=head.logits(self.scores),
            scores=self.scores,
            readers=np.full(len(counts), reader, object),
            unknown=np.zeros(len(counts)),
            similarity=self.similarity,
            extents=self.closest,
            counts=counts,
            offsets=np.zeros((len(self.closeness), 2), np.int32),
            closeness=self.closeness,
            subjects=np.empty((len(self.closeness), 0), np.float16),
            requests=np.zeros(len(self.closeness), bool),
            matches=self.matches,
        )


def _component_widths(logits: np.ndarray, max_width: float) -> np.ndarray:
    """Eq 5, with the sigmoid written as a tanh, which cannot overflow."""
    room = max_width - MIN_WIDTH
    return MIN_WIDTH + room * (0.5 + 0.5 * np.tanh((logits - math.log(room)) / 2))


def _with_a_zero(values: np.ndarray) -> np.ndarray:
    """Append the value that a missing neighbour points to."""
    return np.append(values, values.dtype.type(0))


class Matcher:
    """Matches windows with prototypes. It takes their unit vectors, or their coordinates in a student's `basis`."""

    def __init__(
        self, params: Params, settings: Mapping[str, Any], targets: Targets, basis: np.ndarray | None = None
    ) -> None:
        self._params = params
        self._targets = targets
        self._constants = {name: float(value) for name, value in params["constants"].items()}
        self._threshold = settings["model.match_threshold"]
        self._ramp = settings["model.ramp"]
        self._max_width = settings["model.max_width"]

        self._n_prototypes, self._n_classes = params["owners"].shape
        self._members = _arrange_by_class(params["owners"])
        _, self._columns = np.unique(self._members, return_index=True)
        prototypes = normalised(params["prototypes"][self._members.ravel()]).T
        self._prototypes = prototypes if basis is None else basis @ prototypes

    def _grow_spans(
        self, weights: np.ndarray, widths: np.ndarray, onsets: np.ndarray, sides: tuple[np.ndarray, np.ndarray]
    ) -> np.ndarray:
        """Eq 8: the weight that each match gets from the components of its neighbours on both `sides`."""
        grown = np.zeros(len(weights))
        weights = _with_a_zero(weights)
        widths = _with_a_zero(widths.astype(np.float64))
        onsets = _with_a_zero(onsets.astype(np.float64))
        for side in sides:
            neighbours = side[:-1]
            unbroken = 1.0
            for distance in range(1, reach(self._ramp, self._max_width) + 1):
                mask = np.clip((self._ramp + widths[neighbours] - (distance - 0.5)) / self._ramp, 0.0, 1.0)
                grown += unbroken * weights[neighbours] * mask
                unbroken = unbroken * onsets[neighbours]
                neighbours = side[neighbours]
        return grown

    def _nearest_shares(self, matches: Matches) -> np.ndarray:
        """Give each match's share in its prototype's score. This is `NearestMixture` in NumPy."""
        constants = self._constants
        excess = matches.cosines - self._threshold
        onset = np.minimum(excess * (self._n_classes / constants["onset"]), 1.0)

        # Eq 3, 5 and 6.
        sides = _find_neighbours(matches, self._n_prototypes)
        padded_excess = _with_a_zero(excess)
        around = np.column_stack([excess, *(padded_excess[side[:-1]] for side in sides)])
        fraction_logits, width_logits = _stick_and_width(4.0 * around, self._params["mixture"])
        widths = _component_widths(width_logits - 2.0, self._max_width)
        active = np.logaddexp(fraction_logits + constants["first_log_odds"], 0.0) * onset

        # Eq 7 and 8. A prototype has one stick in each text.
        sticks = matches.texts * self._n_prototypes + matches.prototypes
        left = _stick_left(np.bincount(sticks, active)[sticks])
        kept = left / _stick_left(active)
        grown = self._grow_spans(active * left, widths, onset, sides)
        strengths = excess * onset * (kept + grown)

        if isinstance(self._targets, Rating):
            totals = np.bincount(matches.texts, strengths)[matches.texts]
            shares = constants["rating_gain"] * strengths / (constants["rating_prior"] + totals)
        else:
            crowd = np.bincount(matches.texts, np.square(strengths))[matches.texts] / self._n_classes
            shares = constants["gain"] * strengths / np.sqrt(1.0 + constants["crowding"] * crowd)
        return shares.astype(np.float32)

    def _best_shares(self, matches: Matches) -> np.ndarray:
        """Give a share only to each label's best match in each text. This is `best_match` in NumPy."""
        labels = self._params["owners"].argmax(axis=1)[matches.prototypes]
        cells = matches.texts * self._n_classes + labels
        highest = np.zeros(cells.max(initial=0) + 1, np.float32)
        np.maximum.at(highest, cells, matches.cosines)

        falls_short = matches.cosines < highest[cells] - TIE
        order = np.lexsort((falls_short, cells))
        best = order[np.diff(cells[order], prepend=-1) != 0]
        shares = np.zeros_like(matches.cosines)
        shares[best] = self._constants["best_match_gain"] * (matches.cosines[best] - self._threshold)
        return shares

    def _nearest(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find each window's nearest prototype of each class, as a place in its row of members, and their cosine."""
        n_rows, n_members = self._members.shape
        places = np.empty(len(codes) * n_rows, np.intp)
        best = np.empty(len(codes) * n_rows, np.float32)
        step = max(_COSINES_IN_CACHE // self._members.size, _FEWEST_WINDOWS)
        for start in range(0, len(codes), step):
            cosines = (codes[start : start + step] @ self._prototypes).reshape(-1, n_members)
            own = slice(start * n_rows, (start + step) * n_rows)
            cosines.argmax(axis=1, out=places[own])
            best[own] = cosines.take(places[own] + np.arange(0, cosines.size, n_members))
        return places, best

    def _block(self, codes: np.ndarray, edges: np.ndarray, detail: bool) -> MatchResult:
        n_texts = len(edges) - 1
        n_rows = len(self._members)

        # Each window keeps its nearest prototype of each class, if that is over the threshold.
        places, best = self._nearest(codes)
        above = np.flatnonzero(best > self._threshold)
        windows, rows = np.divmod(above, n_rows)
        texts = np.repeat(np.arange(n_texts), np.diff(edges))[windows]
        prototypes = self._members[rows, places[above]]
        matches = Matches(texts, windows - edges[texts], prototypes, best[above], shares=np.empty(0))

        # Each match gets its share, and a prototype's score in a text is the sum of its shares there.
        shares = self._best_shares(matches) if self._targets.several else self._nearest_shares(matches)
        scores = np.bincount(texts * self._n_prototypes + prototypes, shares, n_texts * self._n_prototypes)
        matches = Matches(texts, matches.windows.astype(np.int32), prototypes.astype(np.int16), matches.cosines, shares)

        by_class = np.asfortranarray(best.reshape(-1, n_rows))  # NumPy is slow to search many short rows.
        similarity = closest = np.empty((n_texts, 0), np.int8)
        if detail:
            similarity, closest = _find_closest(codes @ self._prototypes, edges)
            similarity = similarity.take(self._columns, 1)
            closest = closest.take(self._columns, 1)
        return MatchResult(
            matches=matches.take(shares != 0),
            scores=scores.astype(np.float32).reshape(n_texts, self._n_prototypes),
            closeness=by_class.max(axis=1),
            similarity=similarity,
            closest=closest,
        )

    def __call__(self, codes: np.ndarray, edges: np.ndarray, *, detail: bool) -> MatchResult:
        """Score the texts whose windows lie between `edges`, a block at a time."""
        work_before = edges[:-1] + np.arange(len(edges) - 1)  # Each text counts as one window more.
        blocks = work_before * self._members.size // _COSINES_PER_BLOCK
        cuts = [0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(blocks)]
        parts = []
        for first, stop in itertools.pairwise(cuts):
            own_codes = codes[edges[first] : edges[stop]]
            own_edges = edges[first : stop + 1] - edges[first]
            parts.append(self._block(own_codes, own_edges, detail))
        tables, *arrays = zip(*parts, strict=True)
        return MatchResult(Matches.joined(tables, np.diff(cuts).tolist()), *map(np.concatenate, arrays))
