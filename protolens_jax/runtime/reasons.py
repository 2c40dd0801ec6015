"""From a table of matches to reasons: disjoint stretches of a text, whose figures add up to its logits."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..text.ragged import lengths, split
from .heads import Head
from .score import TIE, Prediction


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
        extents, shares = self.extents, self.shares
        if not len(self.windows):
            return np.empty((0, 3), np.intp)
        if extents.ndim > 1:
            live = extents[..., 0] >= 0
            return np.column_stack([np.nonzero(live)[1], extents[live]])
        order = np.lexsort((shares.windows, shares.prototypes))
        prototypes, windows = shares.prototypes[order], shares.windows[order]
        starts = (np.diff(prototypes, prepend=-1) != 0) | (np.diff(windows, prepend=-1) != 1)
        idle = np.setdiff1d(np.arange(len(extents)), prototypes)
        scored = np.column_stack([prototypes[starts], windows[starts], windows[np.roll(starts, -1)]])
        return np.concatenate([scored, np.column_stack([idle, extents[idle], extents[idle]])])


def by_text(found: Prediction) -> list[TextScores]:
    """Split a prediction's table of matches into one part for each text."""
    texts, windows, prototypes, cosines, shares = found.matches
    cells, edges = texts * found.scores.shape[1] + prototypes, np.searchsorted(texts, np.arange(len(found.scores) + 1))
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


def _apart(stretches: Sequence[_Piece]) -> list[_Piece]:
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
        under[:] = under[held[np.maximum(np.searchsorted(held, np.arange(len(under)), "right") - 1, 0)]]
        for number in numbers.tolist():
            places = stretch.start + np.flatnonzero(under == number)
            kept[number].start = min(kept[number].start, int(places[0]))
            kept[number].end = max(kept[number].end, int(places[-1]) + 1)
    return kept


def _disjoint(texts: np.ndarray, offsets: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each scored window, the one whose stretch it joins, and the offsets of that stretch."""
    hosts, offsets = np.arange(len(texts)), offsets.copy()
    overlapping = (offsets[:-1, 1] > offsets[1:, 0]) & (texts[:-1] == texts[1:])
    for text in np.unique(texts[1:][overlapping]).tolist():
        rows = sorted(range(*np.searchsorted(texts, [text, text + 1])), key=ranks.__getitem__)
        for piece in _apart(
            [_Piece(start, end, [row]) for row, (start, end) in zip(rows, offsets[rows].tolist(), strict=True)]
        ):
            hosts[piece.rows], offsets[piece.rows] = piece.rows[0], (piece.start, piece.end)
    return hosts, offsets


def _strongest_first(texts: np.ndarray, effects: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Order each text's rows of `effects` by their support, and give the supports.

    Supports that are equal but for rounding become equal, and keep the order of their rows.
    """
    supports = np.einsum("nc,nc->n", effects, directions[texts])
    order = np.lexsort((-np.abs(supports), texts))
    sizes = np.abs(supports[order])
    opens = (np.diff(texts[order], prepend=-1) != 0) | (-np.diff(sizes, prepend=np.inf) > TIE * np.minimum(sizes, 1))
    supports[order] = np.copysign(sizes[opens][np.cumsum(opens) - 1], supports[order])
    return np.lexsort((-effects.max(axis=1) * (supports == 0), -np.abs(supports), texts)), supports


def reason_arrays(scorings: Sequence[TextScores], head: Head, directions: np.ndarray) -> list[ReasonArrays]:
    """Divide each text's logits among disjoint stretches of its words. The texts are worked on together.

    A stretch's support is its effects times its text's row of `directions`, [N, C].
    """
    shares = Shares(*map(np.concatenate, zip(*(scoring.shares for scoring in scorings), strict=True)))
    texts = np.repeat(np.arange(len(scorings)), lengths([scoring.shares.windows for scoring in scorings]))
    terms = head.effects_at(np.stack([scoring.scores for scoring in scorings]), texts, shares.prototypes)
    terms *= shares.fractions[:, None]
    if not len(counted := np.flatnonzero(terms.any(axis=1))):
        return [ReasonArrays(np.empty((0, 5), np.intp), np.empty((0, 2 + terms.shape[1])))] * len(scorings)
    texts, terms, shares = texts[counted], terms[counted], Shares(*(part[counted] for part in shares))
    supports, windows = np.einsum("nc,nc->n", terms, directions[texts]), [scoring.windows for scoring in scorings]
    places = np.append(0, np.cumsum(lengths(windows)))[texts] + shares.windows

    # From here on a row is a window. It is named after the entry that pushes hardest the way that it does as a whole.
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    way = np.repeat(np.sign(np.add.reduceat(supports, firsts)), np.diff(firsts, append=len(places)))
    entries = _firsts_of_the_highest(np.where(way, supports * way, terms.max(axis=1)), firsts)
    effects, texts, places = np.add.reduceat(terms, firsts), texts[firsts], places[firsts]
    ranks = np.argsort(_strongest_first(texts, effects, directions)[0])
    hosts, offsets = _disjoint(texts, np.concatenate(windows)[places], ranks)

    # Neighbouring stretches join where they are named after the same prototype.
    order = np.argsort(hosts, kind="stable")
    effects, texts, places, offsets, entries = (
        effects[order],
        texts[order],
        places[order],
        offsets[order],
        entries[hosts[order]],
    )
    own = np.flatnonzero(np.diff(hosts[order], prepend=-1))
    apart = np.minimum.reduceat(places, own)[1:] > np.maximum.reduceat(places, own)[:-1] + 1
    apart |= (np.diff(texts[own]) != 0) | (np.diff(shares.prototypes[entries[own]]) != 0)
    firsts = own[np.append(True, apart)]
    sizes, entries = (
        np.diff(firsts, append=len(texts)),
        entries[_firsts_of_the_highest(np.abs(supports[entries]), firsts)],
    )
    effects, texts = np.add.reduceat(effects, firsts), texts[firsts]
    order, supports = _strongest_first(texts, effects, directions)
    starts, ends, edges = (
        offsets[firsts, 0],
        offsets[firsts + sizes - 1, 1],
        np.searchsorted(texts, np.arange(len(scorings) + 1)),
    )
    places = np.column_stack([starts, ends, shares.prototypes[entries], shares.windows[entries], sizes])[order]
    figures = np.column_stack([supports, np.minimum(shares.cosines[entries], 1.0), effects])[order]
    return list(map(ReasonArrays, split(places, edges), split(figures, edges)))
