"""From a table of matches to reasons: disjoint stretches of a text, whose figures add up to its logits."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..text.ragged import lengths, split
from .heads import Head
from .matching import TIE
from .prediction import Prediction


class Shares(NamedTuple):
    """One entry for each window that a prototype scored, in the order of the windows.

    `fractions` are of that prototype's score, and add up to one for each prototype.
    """

    windows: np.ndarray
    prototypes: np.ndarray
    fractions: np.ndarray
    cosines: np.ndarray


class TextScores(NamedTuple):
    """What the forward pass found in one text. `windows`, [T, 2], are offsets into it.

    Where prototypes compete, `extents` are each one's closest window, [K]. Otherwise they are the first and the last
    window of each of its components, [M, K, 2], or -1.
    """

    logits: np.ndarray
    scores: np.ndarray
    similarity: np.ndarray
    shares: Shares
    extents: np.ndarray
    windows: np.ndarray

    def runs(self) -> np.ndarray:
        """[N, 3]: the runs of windows in the prototypes' spans, as a prototype, a first and a last window."""
        extents = self.extents
        shares = self.shares
        if not len(self.windows):
            return np.empty((0, 3), np.intp)
        if extents.ndim > 1:
            live = extents[..., 0] >= 0
            return np.column_stack([np.nonzero(live)[1], extents[live]])
        order = np.lexsort((shares.windows, shares.prototypes))
        prototypes = shares.prototypes[order]
        windows = shares.windows[order]
        starts = (np.diff(prototypes, prepend=-1) != 0) | (np.diff(windows, prepend=-1) != 1)
        idle = np.setdiff1d(np.arange(len(extents)), prototypes)
        scored = np.column_stack([prototypes[starts], windows[starts], windows[np.roll(starts, -1)]])
        return np.concatenate([scored, np.column_stack([idle, extents[idle], extents[idle]])])


def split_by_text(found: Prediction) -> list[TextScores]:
    """Split a prediction's table of matches into one part for each text."""
    texts, windows, prototypes, cosines, shares = found.matches
    n_texts, n_prototypes = found.scores.shape
    cells = texts * n_prototypes + prototypes
    edges = np.searchsorted(texts, np.arange(n_texts + 1))
    fractions = shares / np.bincount(cells, shares)[cells]
    own_shares = map(Shares, *(split(column, edges) for column in (windows, prototypes, fractions, cosines)))
    # The narrowest type that holds them keeps a pickled explanation small.
    extents = found.extents.astype(np.min_scalar_type(-max(int(found.extents.max()), 0) - 1))
    offsets = split(found.offsets, found.edges)
    return list(map(TextScores, found.logits, found.scores, found.similarity, own_shares, extents, offsets))


class ReasonArrays(NamedTuple):
    """One text's reasons as arrays, strongest first. Each is named after one prototype's match with one window.

    `places`, [R, 5], are a start, an end, that prototype, that window, and the number of windows.
    `figures`, [R, 2 + C], are the support, that match's cosine, and the effect on each class.
    """

    places: np.ndarray
    figures: np.ndarray


@dataclasses.dataclass
class _Piece:
    """A stretch of text that gets one figure. `rows` are its scored windows, with the strongest first."""

    start: int
    end: int
    rows: list[int]


def _firsts_of_the_highest(values: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """In each run of `values` from one of `firsts`, the place of the first highest."""
    highest = np.repeat(np.maximum.reduceat(values, firsts), np.diff(firsts, append=len(values)))
    places = np.flatnonzero(values >= highest - TIE * np.abs(highest))
    return places[np.searchsorted(places, firsts)]


def _merge_overlapping(stretches: Sequence[_Piece]) -> list[_Piece]:
    """Merge windows that overlap into stretches that do not. The windows come strongest first.

    A window that overlaps stronger ones joins the one that it overlaps most. That one grows over any of the
    window's text that is still free, so every scored word stays under some stretch.
    """
    holder = np.full(max(stretch.end for stretch in stretches), -1)
    kept: list[_Piece] = []
    joining = []
    for stretch in stretches:
        if (holder[stretch.start : stretch.end] < 0).all():
            holder[stretch.start : stretch.end] = len(kept)
            kept.append(stretch)
        else:
            joining.append(stretch)
    for stretch in joining:
        under = holder[stretch.start : stretch.end]
        held = np.flatnonzero(under >= 0)
        numbers, sizes = np.unique(under[held], return_counts=True)
        host = kept[numbers[sizes.argmax()]]
        host.rows += stretch.rows
        # Free text goes to the stretch before it within the window, or else to the first.
        nearest_before = np.searchsorted(held, np.arange(len(under)), "right") - 1
        under[:] = under[held[np.maximum(nearest_before, 0)]]
        for number in numbers.tolist():
            places = stretch.start + np.flatnonzero(under == number)
            kept[number].start = min(kept[number].start, int(places[0]))
            kept[number].end = max(kept[number].end, int(places[-1]) + 1)
    return kept


def _make_disjoint(texts: np.ndarray, offsets: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each scored window, the one whose stretch it joins, and the offsets of that stretch."""
    hosts = np.arange(len(texts))
    offsets = offsets.copy()
    overlapping = (offsets[:-1, 1] > offsets[1:, 0]) & (texts[:-1] == texts[1:])
    for text in np.unique(texts[1:][overlapping]).tolist():
        first, stop = np.searchsorted(texts, [text, text + 1])
        rows = sorted(range(first, stop), key=ranks.__getitem__)
        pieces = [_Piece(start, end, [row]) for row, (start, end) in zip(rows, offsets[rows].tolist(), strict=True)]
        for piece in _merge_overlapping(pieces):
            hosts[piece.rows] = piece.rows[0]
            offsets[piece.rows] = (piece.start, piece.end)
    return hosts, offsets


def _order_by_support(texts: np.ndarray, effects: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order each text's rows of `effects` by their support, and give the supports.

    Supports that are equal but for rounding become equal, and keep the order of their rows.
    """
    supports = np.einsum("nc,nc->n", effects, directions[texts])
    order = np.lexsort((-np.abs(supports), texts))
    sizes = np.abs(supports[order])
    opens_a_text = np.diff(texts[order], prepend=-1) != 0
    is_smaller = -np.diff(sizes, prepend=np.inf) > TIE * np.minimum(sizes, 1)
    opens_a_tie = opens_a_text | is_smaller
    tied_sizes = sizes[opens_a_tie][np.cumsum(opens_a_tie) - 1]
    supports[order] = np.copysign(tied_sizes, supports[order])
    # Rows with no support come last, in the order of their largest effect.
    idle_effects = effects.max(axis=1) * (supports == 0)
    return np.lexsort((-idle_effects, -np.abs(supports), texts)), supports


class _Rows(NamedTuple):
    """Scored stretches of several texts, with one row each.

    Attributes:
        texts: The text that each lies in.
        windows: Its first window, counted over all the texts.
        offsets: Its start and end, [N, 2].
        effects: What it adds to each class, [N, C].
        entries: The entry of the `Shares` that it is named after.
    """

    texts: np.ndarray
    windows: np.ndarray
    offsets: np.ndarray
    effects: np.ndarray
    entries: np.ndarray

    def take(self, order: np.ndarray) -> "_Rows":
        return _Rows(*(column[order] for column in self))


def _sum_by_window(
    scorings: Sequence[TextScores], texts: np.ndarray, shares: Shares, terms: np.ndarray, supports: np.ndarray
) -> _Rows:
    """Add up the entries of each window. It is named after the one that pushes hardest the way that their sum does."""
    offsets = [scoring.windows for scoring in scorings]
    windows = np.append(0, np.cumsum(lengths(offsets)))[texts] + shares.windows
    firsts = np.flatnonzero(np.diff(windows, prepend=-1))
    way = np.repeat(np.sign(np.add.reduceat(supports, firsts)), np.diff(firsts, append=len(windows)))
    pushes = np.where(way, supports * way, terms.max(axis=1))
    return _Rows(
        texts=texts[firsts],
        windows=windows[firsts],
        offsets=np.concatenate(offsets)[windows[firsts]],
        effects=np.add.reduceat(terms, firsts),
        entries=_firsts_of_the_highest(pushes, firsts),
    )


def _join_windows(
    rows: _Rows, shares: Shares, supports: np.ndarray, directions: np.ndarray
) -> tuple[_Rows, np.ndarray]:
    """Join windows that overlap, and then neighbours that are named after one prototype. Count each row's windows."""
    by_support, _ = _order_by_support(rows.texts, rows.effects, directions)
    hosts, offsets = _make_disjoint(rows.texts, rows.offsets, ranks=np.argsort(by_support))
    by_host = np.argsort(hosts, kind="stable")
    rows = rows._replace(offsets=offsets, entries=rows.entries[hosts]).take(by_host)
    stretches = np.flatnonzero(np.diff(hosts[by_host], prepend=-1))

    first_windows = np.minimum.reduceat(rows.windows, stretches)
    last_windows = np.maximum.reduceat(rows.windows, stretches)
    is_apart = first_windows[1:] > last_windows[:-1] + 1
    is_apart |= np.diff(rows.texts[stretches]) != 0
    is_apart |= np.diff(shares.prototypes[rows.entries[stretches]]) != 0
    firsts = stretches[np.append(True, is_apart)]
    sizes = np.diff(firsts, append=len(rows.texts))

    strongest = _firsts_of_the_highest(np.abs(supports[rows.entries]), firsts)
    joined = _Rows(
        texts=rows.texts[firsts],
        windows=rows.windows[firsts],
        offsets=np.column_stack([rows.offsets[firsts, 0], rows.offsets[firsts + sizes - 1, 1]]),
        effects=np.add.reduceat(rows.effects, firsts),
        entries=rows.entries[strongest],
    )
    return joined, sizes


def reason_arrays(scorings: Sequence[TextScores], head: Head, directions: np.ndarray) -> list[ReasonArrays]:
    """Divide each text's logits among disjoint stretches of its words. The texts are worked on together.

    A stretch's support is its effects times its text's row of `directions`, [N, C].
    """
    # An entry is one prototype's match with one window, and its terms are what that adds to each class.
    columns = zip(*(scoring.shares for scoring in scorings), strict=True)
    shares = Shares(*map(np.concatenate, columns))
    texts = np.repeat(np.arange(len(scorings)), lengths([scoring.shares.windows for scoring in scorings]))
    terms = head.effects_at(np.stack([scoring.scores for scoring in scorings]), texts, shares.prototypes)
    terms *= shares.fractions[:, None]

    counted = np.flatnonzero(terms.any(axis=1))
    if not len(counted):
        no_reasons = ReasonArrays(np.empty((0, 5), np.intp), np.empty((0, 2 + terms.shape[1])))
        return [no_reasons] * len(scorings)
    texts = texts[counted]
    terms = terms[counted]
    shares = Shares(*(column[counted] for column in shares))
    entry_supports = np.einsum("nc,nc->n", terms, directions[texts])

    windows = _sum_by_window(scorings, texts, shares, terms, entry_supports)
    reasons, sizes = _join_windows(windows, shares, entry_supports, directions)

    order, supports = _order_by_support(reasons.texts, reasons.effects, directions)
    named = reasons.entries
    places = np.column_stack([reasons.offsets, shares.prototypes[named], shares.windows[named], sizes])
    figures = np.column_stack([supports, np.minimum(shares.cosines[named], 1.0), reasons.effects])
    edges = np.searchsorted(reasons.texts, np.arange(len(scorings) + 1))
    return list(map(ReasonArrays, split(places[order], edges), split(figures[order], edges)))
