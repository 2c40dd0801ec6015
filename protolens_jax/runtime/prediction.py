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


class Prediction(NamedTuple):
    """Of N texts, with W windows in all.

    Attributes:
        logits: [N, C].
        scores: The prototypes', [N, K].
        readers: Who read each text.
        unknown: The share of each text's words that its reader does not know.
        similarity: Each prototype's cosine with its closest window or its span, [N, K]. Without detail it is [N, 0].
        extents: That window, [N, K], or the first and last of each of the paper's components, [N, M, K, 2]. Likewise.
        counts: The windows of each text.
        offsets: Each window's, into its text, [W, 2].
        closeness: Each window's highest cosine with a prototype.
        subjects: Each window's, [W, S], with `Detail.SUBJECTS` in the runtime. Otherwise it is [W, 0].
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
    matches: Matches

    @classmethod
    def joined(cls, parts: Sequence["Prediction"]) -> "Prediction":
        if len(parts) == 1:
            return parts[0]
        firsts = np.cumsum([0, *(len(part.logits) for part in parts)])
        tables = (
            part.matches._replace(texts=part.matches.texts + first) for part, first in zip(parts, firsts, strict=False)
        )
        *arrays, _ = zip(*parts, strict=True)
        return cls._make([*map(np.concatenate, arrays), Matches(*map(np.concatenate, zip(*tables, strict=True)))])

    @property
    def edges(self) -> np.ndarray:
        """Where each text's windows start, and then W."""
        return np.append(0, np.cumsum(self.counts))

    def take(self, rows: np.ndarray) -> "Prediction":
        first, stop = (np.searchsorted(self.matches.texts, rows, side) for side in ("left", "right"))
        (entries, texts), (windows, _) = runs(first, stop - first), runs(self.edges[rows], self.counts[rows])
        matches = Matches(texts, *(column[entries] for column in self.matches[1:]))
        return Prediction._make([*(x[rows] for x in self[:-4]), *(x[windows] for x in self[-4:-1]), matches])

    def with_rows(self, rows: np.ndarray, others: "Prediction") -> "Prediction":
        """With `others` in the place of these `rows`."""
        order = np.arange(len(self.logits))
        order[rows] = len(order) + np.arange(len(rows))
        return self.joined([self, others]).take(order)
