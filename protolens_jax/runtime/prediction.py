"""What a model finds in some texts: one flat table of matches. Logits, reasons and evidence are groupings of it."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..text.ragged import runs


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
        sizes = [len(part.logits) for part in parts]
        return cls(**arrays, matches=Matches.joined([part.matches for part in parts], sizes))

    @property
    def edges(self) -> np.ndarray:
        """Where each text's windows start, and then W."""
        return np.append(0, np.cumsum(self.counts))

    def take(self, rows: np.ndarray) -> "Prediction":
        """Select the texts at these places."""
        first = np.searchsorted(self.matches.texts, rows, "left")
        stop = np.searchsorted(self.matches.texts, rows, "right")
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
