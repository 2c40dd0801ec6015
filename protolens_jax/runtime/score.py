"""The default score in NumPy: from embeddings to vectors, to a table of matches, to each prototype's score.

A window matches at most one prototype of each class, so this works on those matches alone, with no padding and nothing
to compile. `model/network.py` is the same score in JAX, and a property test holds the two equal.
"""

import enum
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.ragged import longest_first, runs
from .heads import Head
from .moods import guide_leaning, is_flattened, reader_verdicts
from .targets import Rating, Targets
from .tensors import Params

# What a model finds in some texts: one flat table of matches. Logits, reasons and evidence are groupings of it.


class Detail(enum.IntEnum):
    """What a prediction keeps besides its matches. False and True stand for the first two."""

    NONE = 0
    CLOSEST = 1
    SUBJECTS = 2


class Matches(NamedTuple):
    """One entry for each window that a prototype scored, by text and then by window. Windows count within their text.

    A prototype's score in a text is the sum of its `shares` there.
    """

    texts: np.ndarray
    windows: np.ndarray
    prototypes: np.ndarray
    cosines: np.ndarray
    shares: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Matches"], sizes: Sequence[int]) -> "Matches":
        """Join the tables of several runs of texts, which have these `sizes`."""
        firsts = np.cumsum([0, *sizes[:-1]])
        moved = (part._replace(texts=part.texts + first) for part, first in zip(parts, firsts, strict=True))
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def take(self, entries: np.ndarray) -> "Matches":
        return Matches(*(column[entries] for column in self))


_BY_TEXT = ("logits", "scores", "readers", "unknown", "similarity", "extents", "counts")
_BY_WINDOW = ("offsets", "closeness", "subjects", "requests")
"""The fields of a `Prediction` that have a row for each text, and those that have one for each window."""


class Prediction(NamedTuple):
    """What a model found in N texts, which have W windows in all.

    Attributes:
        logits: [N, C].
        scores: The prototypes', [N, K].
        readers: The encoder that read each text.
        unknown: The share of each text's words that its reader does not know.
        similarity: Each prototype's cosine with its closest window or its span, [N, K]. Without detail it is [N, 0].
        extents: That window, [N, K], or the first and the last of each of the paper's components, [N, M, K, 2].
        counts: The windows of each text.
        offsets: Each window's start and end in its text, [W, 2].
        closeness: Each window's highest cosine with a prototype.
        subjects: Each window's subject vector, [W, S], with `Detail.SUBJECTS` in the runtime. Otherwise it is [W, 0].
        requests: Whether the opinion reader takes each window for a request. Only its own transformer can tell.
    """

    logits: np.ndarray
    scores: np.ndarray
    readers: np.ndarray
    unknown: np.ndarray
    similarity: np.ndarray
    extents: np.ndarray
    counts: np.ndarray
    offsets: np.ndarray
    closeness: np.ndarray
    subjects: np.ndarray
    requests: np.ndarray
    matches: Matches

    @classmethod
    def joined(cls, parts: Sequence["Prediction"]) -> "Prediction":
        """Join the predictions for several runs of texts into one."""
        if len(parts) == 1:
            return parts[0]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_TEXT + _BY_WINDOW}
        return cls(
            **arrays, matches=Matches.joined([part.matches for part in parts], [len(part.logits) for part in parts])
        )

    @property
    def edges(self) -> np.ndarray:
        """Where each text's windows start, and then W."""
        return np.append(0, np.cumsum(self.counts))

    def take(self, rows: np.ndarray) -> "Prediction":
        """Select the texts at these places."""
        first, stop = (np.searchsorted(self.matches.texts, rows, side) for side in ("left", "right"))
        entries, texts = runs(first, stop - first)
        windows, _ = runs(self.edges[rows], self.counts[rows])
        return Prediction(
            **{name: getattr(self, name)[rows] for name in _BY_TEXT},
            **{name: getattr(self, name)[windows] for name in _BY_WINDOW},
            matches=self.matches.take(entries)._replace(texts=texts),
        )

    def with_rows(self, rows: np.ndarray, others: "Prediction") -> "Prediction":
        """Replace the texts at these `rows` by `others`."""
        order = np.arange(len(self.logits))
        order[rows] = len(order) + np.arange(len(rows))
        return self.joined([self, others]).take(order)


# From an encoder's embeddings to unit vectors in the prototypes' space: `Network.embed` in NumPy.

_AGREEMENT = 0.5
"""The model takes a phrase for a class if its leaning to it is at least this."""


def normalised(x: np.ndarray) -> np.ndarray:
    return x / np.sqrt(np.einsum("...d,...d->...", x, x) + np.float32(1e-12))[..., None]


def dense(x: np.ndarray, layer: Params) -> np.ndarray:
    return x @ layer["kernel"] + layer["bias"]


def gelu(x: np.ndarray) -> np.ndarray:
    return x * (0.5 + 0.5 * np.tanh(x * (math.sqrt(2 / math.pi) * (1 + 0.044715 * x * x))))


def centred(embeddings: np.ndarray, params: Params) -> np.ndarray:
    return normalised(normalised(embeddings.astype(np.float32)) - params["centre"])


def subjects_of(x: np.ndarray, params: Params) -> np.ndarray:
    """The whitened subjects of `centred` embeddings."""
    return normalised(x @ params["whitening"])


def class_probabilities(embeddings: np.ndarray, params: Params) -> np.ndarray:
    """Give each embedding's leaning: each class's probability, and what is left is neutral."""
    x = centred(embeddings, params)
    layers = params["leaning"]
    logits = dense(gelu(dense(x * math.sqrt(x.shape[-1]), layers["hidden"])), layers["classes"])
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    leanings = odds / odds.sum(axis=1, keepdims=True)
    if "reader" in params:
        verdicts = reader_verdicts(normalised(embeddings.astype(np.float32)), params["reader"])
        leanings = guide_leaning(leanings, verdicts, params["reader"])
    return leanings[:, :-1]


class Space:
    """The space in which windows are compared with prototypes. `model/network.py` gives its formula.

    A model that was trained with `model.adapter=false` has no "centre", and compares the embeddings themselves.
    """

    def place(self, embeddings: np.ndarray, params: Params) -> np.ndarray:
        """Turn an encoder's embeddings into unit vectors of this space. It is `Network.embed` in NumPy."""
        if "centre" not in params:
            return normalised(embeddings.astype(np.float32))
        vectors = self._vectors(embeddings, params)
        return np.pad(vectors, ((0, 0), (0, params["prototypes"].shape[1] - vectors.shape[1])))

    def _vectors(self, embeddings: np.ndarray, params: Params) -> np.ndarray:
        leanings = class_probabilities(embeddings, params)
        subjects = subjects_of(centred(embeddings, params), params)
        share = params["constants"]["class_share"]
        leaning = leanings.sum(axis=1, keepdims=True)
        mentions = np.sqrt(np.maximum(1 - leaning, 0)) * subjects
        return np.hstack([np.sqrt((1 - share) * leaning) * subjects, mentions, np.sqrt(share * leanings)])

    def subjects(self, vectors: np.ndarray, params: Params) -> np.ndarray:
        """Take from each vector the part that says what it is about."""
        if "whitening" not in params:
            return normalised(vectors)
        width = params["whitening"].shape[1]
        return normalised(vectors[:, :width] + vectors[:, width : 2 * width])

    def as_prototypes(
        self,
        vectors: np.ndarray,
        owners: np.ndarray,
        typed: np.ndarray,
        params: Params,
        *,
        one_label_each: bool = False,
    ) -> np.ndarray:
        """Make the prototypes of phrases that have these `vectors`, and whose classes are `owners`.

        A `typed` phrase loses its leaning to other classes than its own. Otherwise one that the model misreads would
        match every window of the class that it is taken for.

        With `one_label_each`, every other phrase leans wholly to its own label. A phrase often has several, and would
        otherwise match windows that have only the others, which costs three points of F1 on NLU++.

        So does a phrase whose leaning was flattened, or it would match mere mentions, and the strongest phrases would
        take the others' windows. Only a typed one that the model does not take for its class is left as above.
        """
        if "whitening" not in params:
            return vectors
        first_class, axes = 2 * params["whitening"].shape[1], np.arange(vectors.shape[1])
        own_class = axes == first_class + owners[:, None]
        if_typed = normalised(vectors * ((axes < first_class) | own_class))
        if is_flattened(params):
            leanings = leanings_of(vectors, params)
            typed = typed & (leanings[np.arange(len(owners)), owners] < _AGREEMENT)
        if one_label_each or is_flattened(params):
            share, subjects = params["constants"]["class_share"], self.subjects(vectors, params)
            vectors = np.pad(np.sqrt(1 - share) * subjects, ((0, 0), (0, len(axes) - subjects.shape[1])))
            vectors += np.sqrt(share) * own_class
        return np.where(typed[:, None], if_typed, vectors)


def leanings_of(vectors: np.ndarray, params: Params) -> np.ndarray:
    """Take from each vector of the `Space` its leaning to each class, [W, C]."""
    first_class = 2 * params["whitening"].shape[1]
    roots = vectors[:, first_class : first_class + params["owners"].shape[1]]
    return np.square(roots) / params["constants"]["class_share"]


# The default score for prediction, on the windows of many texts end to end.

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


def by_class(owners: np.ndarray) -> np.ndarray:
    """Arrange the prototypes with a row for each class that has any. A short row is filled with copies of its first."""
    members = [np.flatnonzero(column) for column in owners.T if column.any()]
    most = max(map(len, members))
    return np.array([[*own, *[own[0]] * (most - len(own))] for own in members])


def _neighbours(found: Matches, n_prototypes: int) -> tuple[np.ndarray, np.ndarray]:
    """Find each match's neighbours: the same prototype's matches in the windows before and after.

    A place past the last match means that there is none.
    """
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
    """Find each prototype's highest cosine in each text, and the window that has it."""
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
    """Apply the MLP of Eq 3, which gives the logits of each match's stick fraction and width."""
    x = gelu(dense(gelu(dense(x, params["hidden_1"])), params["hidden_2"]))
    return dense(x, params["fractions"])[:, 0], dense(x, params["widths"])[:, 0]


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


class Matcher:
    """Matches windows with prototypes. It takes their unit vectors, or their coordinates in a student's `basis`."""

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
        """Give each match's share in its prototype's score. This is `NearestMixture` in NumPy."""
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
        """Give a share only to each label's best match in each text. This is `best_match` in NumPy."""
        cells = found.texts * self._n_classes + self._params["owners"].argmax(axis=1)[found.prototypes]
        highest = np.zeros(cells.max(initial=0) + 1, np.float32)
        np.maximum.at(highest, cells, found.cosines)
        order = np.lexsort((found.cosines < highest[cells] - TIE, cells))
        best, shares = order[np.diff(cells[order], prepend=-1) != 0], np.zeros_like(found.cosines)
        shares[best] = self._constants["best_match_gain"] * (found.cosines[best] - self._threshold)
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
        members, n_texts, n_prototypes = self._members, len(edges) - 1, len(self._columns)
        # Each window keeps its nearest prototype of each class, if that is over the threshold.
        places, best = self._nearest(codes)
        above = np.flatnonzero(best > self._threshold)
        windows, classes = np.divmod(above, len(members))
        texts = np.repeat(np.arange(n_texts), np.diff(edges))[windows]
        found = Matches(texts, windows - edges[texts], members[classes, places[above]], best[above], shares=np.empty(0))
        # Each match gets its share, and a prototype's score in a text is the sum of its shares there.
        shares = self._best_shares(found) if self._targets.several else self._nearest_shares(found)
        scores = np.bincount(texts * n_prototypes + found.prototypes, shares, n_texts * n_prototypes)
        found = found._replace(
            windows=found.windows.astype(np.int32), prototypes=found.prototypes.astype(np.int16), shares=shares
        )
        by_class = np.asfortranarray(best.reshape(-1, len(members)))  # NumPy is slow to search many short rows.
        similarity = closest = np.empty((n_texts, 0), np.int8)
        if detail:
            similarity, closest = (x.take(self._columns, 1) for x in _closest(codes @ self._prototypes, edges))
        return MatchResult(
            matches=found.take(shares != 0),
            scores=scores.astype(np.float32).reshape(n_texts, n_prototypes),
            closeness=by_class.max(axis=1),
            similarity=similarity,
            closest=closest,
        )

    def __call__(self, codes: np.ndarray, edges: np.ndarray, *, detail: bool) -> MatchResult:
        """Score the texts whose windows lie between `edges`, a block at a time."""
        blocks = (edges[:-1] + np.arange(len(edges) - 1)) * self._members.size // _COSINES_PER_BLOCK
        cuts = [0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(blocks)]
        parts = [
            self._block(codes[edges[first] : edges[stop]], edges[first : stop + 1] - edges[first], detail)
            for first, stop in itertools.pairwise(cuts)
        ]
        tables, *arrays = zip(*parts, strict=True)
        return MatchResult(Matches.joined(tables, np.diff(cuts).tolist()), *map(np.concatenate, arrays))
