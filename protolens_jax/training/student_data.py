"""What a student learns from: windows as tokens, with the teacher's vectors for some texts and labels for some."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.runtime.student import token_runs
from protolens_jax.text.ragged import padded, runs
from protolens_jax.text.vocabulary import PADDING, UNKNOWN, Vocabulary
from protolens_jax.text.windows import Windows

TOKENS, WINDOWS, TEXTS, WORDS = 4096, 512, 512, 1536
"""The room in a batch. A text that is too long for one is cut short."""
_LONGEST_WINDOW = 64
_HIDDEN_WORDS = 0.03
_LABEL_ALONE = 4
"""How much more a label weighs where the teacher has not read the text."""


class StudentBatch(NamedTuple):
    """`words` are distinct rows of the table, and `tokens` are places among them."""

    words: np.ndarray
    tokens: np.ndarray
    windows: np.ndarray
    texts: np.ndarray
    vectors: np.ndarray
    taught: np.ndarray
    labels: np.ndarray
    labelled: np.ndarray


@dataclasses.dataclass(frozen=True)
class StudentData:
    """Texts' `counts` of windows, windows' `sizes`, and tokens' `ids`, each end to end.

    `vectors` are the teacher's for the first windows, and `labels` are of the texts from `first_labelled` on.
    """

    counts: np.ndarray
    sizes: np.ndarray
    ids: np.ndarray
    vectors: np.ndarray
    labels: np.ndarray
    first_labelled: int

    @classmethod
    def of(
        cls, cut: Iterator[Windows], vocabulary: Vocabulary, vectors: np.ndarray, labels: np.ndarray, first: int
    ) -> "StudentData":
        parts = []
        for windows in cut:
            tokens = token_runs(windows, vocabulary)
            sizes = np.minimum(tokens.sizes, _LONGEST_WINDOW)
            parts.append((np.diff(windows.edges), sizes, tokens.ids[runs(tokens.starts, sizes)[0]].astype(np.int32)))
        counts, sizes, ids = map(np.concatenate, zip(*parts, strict=True))
        return cls(counts, sizes, ids, vectors, labels, first)

    def batches(self, rng: np.random.Generator, share: float) -> Iterator[StudentBatch]:
        """Without end, in shuffled passes. A pass takes this `share` of the texts that the teacher did not read."""
        firsts, starts = np.append(0, np.cumsum(self.counts)), np.append(0, np.cumsum(self.sizes))
        tokens, counts = np.diff(starts[firsts]).tolist(), self.counts.tolist()
        while True:
            chosen = np.flatnonzero((firsts[1:] <= len(self.vectors)) | (rng.random(len(counts)) < share))
            texts: list[int] = []
            length = windows = 0
            for text in rng.permutation(chosen).tolist():
                if texts and (
                    length + tokens[text] > TOKENS or windows + counts[text] > WINDOWS or len(texts) == TEXTS
                ):
                    yield self._batch(texts, firsts, starts, rng)
                    texts, length, windows = [], 0, 0
                texts.append(text)
                length, windows = length + tokens[text], windows + counts[text]
            yield self._batch(texts, firsts, starts, rng)

    def _batch(
        self, texts: Sequence[int], firsts: np.ndarray, starts: np.ndarray, rng: np.random.Generator
    ) -> StudentBatch:
        windows, owners = (x[:WINDOWS] for x in runs(firsts[texts], self.counts[texts]))
        fitting = np.cumsum(self.sizes[windows]) <= TOKENS
        windows, owners = windows[fitting], owners[fitting]
        places, numbers = runs(starts[windows], self.sizes[windows])
        ids = np.where(rng.random(len(places)) < _HIDDEN_WORDS, UNKNOWN, self.ids[places])
        words = np.union1d([PADDING, UNKNOWN], ids)[:WORDS]
        taught, rows = windows < len(self.vectors), np.array(texts) - self.first_labelled
        labelled = (rows >= 0) & (rows < len(self.labels))
        labels = np.zeros((TEXTS, *self.labels.shape[1:]), self.labels.dtype)
        labels[np.flatnonzero(labelled)] = self.labels[rows[labelled]]
        return StudentBatch(
            np.pad(words, (0, WORDS - len(words)), constant_values=np.iinfo(np.int32).max).astype(np.int32),
            padded(np.where(ids > words[-1], UNKNOWN, np.searchsorted(words, ids)).astype(np.int32), TOKENS),
            np.pad(numbers, (0, TOKENS - len(numbers)), constant_values=WINDOWS).astype(np.int32),
            np.pad(owners, (0, WINDOWS - len(owners)), constant_values=TEXTS).astype(np.int32),
            padded(self.vectors[windows * taught], WINDOWS),
            padded(taught, WINDOWS),
            labels,
            padded(labelled * np.where(firsts[texts] < len(self.vectors), 1, _LABEL_ALONE).astype(np.float32), TEXTS),
        )
