"""What a student learns from: windows as tokens, with the teacher's vectors for some texts and labels for some."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.runtime.student import token_runs
from protolens_jax.text.ragged import padded, runs, spread
from protolens_jax.text.vocabulary import PADDING, UNKNOWN, Vocabulary
from protolens_jax.text.windows import Windows

TOKENS = 4096
"""The room for tokens in a batch. Every batch has one shape, and a text that is too long for one is cut short."""
WINDOWS = 512
"""The room for windows."""
TEXTS = 512
"""The room for texts."""
WORDS = 1536
"""The room for distinct words."""
_LONGEST_WINDOW = 64
"""A window is cut to this many tokens in training."""
_HIDDEN_WORDS = 0.03
"""This share of the tokens is replaced by the unknown one, so that the student learns to read around it."""
_LABEL_ALONE = 4
"""How much more a label weighs where the teacher has not read the text."""


def _fill_up(numbers: np.ndarray, size: int, filler: int) -> np.ndarray:
    return np.pad(numbers, (0, size - len(numbers)), constant_values=filler).astype(np.int32)


class StudentBatch(NamedTuple):
    """One step's windows. `words` are distinct rows of the table, and `tokens` are places among them."""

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
            parts.append((np.diff(windows.edges), sizes, tokens.ids[spread(tokens.starts, sizes)].astype(np.int32)))
        counts, sizes, ids = map(np.concatenate, zip(*parts, strict=True))
        return cls(counts, sizes, ids, vectors, labels, first)

    def batches(self, rng: np.random.Generator, share: float) -> Iterator[StudentBatch]:
        """Yield batches without end.

        Each shuffled pass takes this `share` of the texts that the teacher did not read.
        """
        firsts = np.append(0, np.cumsum(self.counts))
        starts = np.append(0, np.cumsum(self.sizes))
        tokens_of = np.diff(starts[firsts]).tolist()
        windows_of = self.counts.tolist()
        is_taught = firsts[1:] <= len(self.vectors)
        while True:
            chosen = np.flatnonzero(is_taught | (rng.random(len(windows_of)) < share))
            texts: list[int] = []
            n_tokens = n_windows = 0
            for text in rng.permutation(chosen).tolist():
                fits = (
                    n_tokens + tokens_of[text] <= TOKENS
                    and n_windows + windows_of[text] <= WINDOWS
                    and len(texts) < TEXTS
                )
                if texts and not fits:
                    yield self._build_batch(texts, firsts, starts, rng)
                    texts = []
                    n_tokens = n_windows = 0
                texts.append(text)
                n_tokens += tokens_of[text]
                n_windows += windows_of[text]
            yield self._build_batch(texts, firsts, starts, rng)

    def _build_batch(
        self, texts: Sequence[int], firsts: np.ndarray, starts: np.ndarray, rng: np.random.Generator
    ) -> StudentBatch:
        windows, owners = runs(firsts[texts], self.counts[texts])
        n_fitting = np.searchsorted(np.cumsum(self.sizes[windows[:WINDOWS]]), TOKENS, "right")
        windows = windows[:n_fitting]
        owners = owners[:n_fitting]
        is_taught = windows < len(self.vectors)

        places, window_numbers = runs(starts[windows], self.sizes[windows])
        ids = np.where(rng.random(len(places)) < _HIDDEN_WORDS, UNKNOWN, self.ids[places])
        words = np.union1d([PADDING, UNKNOWN], ids)[:WORDS]
        tokens = np.where(ids > words[-1], UNKNOWN, np.searchsorted(words, ids))

        label_rows = np.array(texts) - self.first_labelled
        is_labelled = (label_rows >= 0) & (label_rows < len(self.labels))
        labels = np.zeros((TEXTS, *self.labels.shape[1:]), self.labels.dtype)
        labels[np.flatnonzero(is_labelled)] = self.labels[label_rows[is_labelled]]
        label_weights = is_labelled * np.where(firsts[texts] < len(self.vectors), 1, _LABEL_ALONE)
        return StudentBatch(
            words=_fill_up(words, WORDS, np.iinfo(np.int32).max),
            tokens=_fill_up(tokens, TOKENS, 0),
            windows=_fill_up(window_numbers, TOKENS, WINDOWS),
            texts=_fill_up(owners, WINDOWS, TEXTS),
            vectors=padded(self.vectors[windows * is_taught], WINDOWS),
            taught=padded(is_taught, WINDOWS),
            labels=labels,
            labelled=padded(label_weights.astype(np.float32), TEXTS),
        )
