"""An encoder that follows the lower-level protocol, as a user of the first release wrote one."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from protolens_jax import ProtoLensClassifier

DIM = 256


class HashedRows:
    """Follows `protolens_jax.functional.Rows`."""

    def __init__(self, windows: list[list[str]]) -> None:
        self.windows = windows
        self.sizes = np.array([[len(strings)] for strings in windows])

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=DIM)
        batch = np.zeros((*shape, DIM), np.float32)
        for row, index in enumerate(indices):
            if strings := self.windows[index]:
                batch[row, : len(strings)] = hasher.transform(strings).toarray()
        return batch


class HashedEncoder:
    """Follows `protolens_jax.functional.Encoder`. Its inputs are embeddings already, so it needs no module."""

    dim, module, params = DIM, None, None

    def spans(self, text: str) -> list[tuple[int, int]]:
        words = [word.span() for word in re.finditer(r"\S+", text)]
        return [(first[0], last[1]) for first, last in zip(words, words[2:] or words[-1:], strict=False)]

    def read(self, texts: Sequence[str]) -> HashedRows:
        return HashedRows([[text[start:end] for start, end in self.spans(text)] for text in texts])

    def read_phrases(self, phrases: Sequence[str]) -> HashedRows:
        return HashedRows([[phrase] for phrase in phrases])

    def trained(self, params: Any) -> "HashedEncoder":
        return self


def train(texts: Sequence[str], labels: Sequence[str]) -> ProtoLensClassifier:
    return ProtoLensClassifier(6, encoder=HashedEncoder(), epochs=3).fit(texts, labels)
