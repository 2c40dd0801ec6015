"""What a model keeps of its removed prototypes: enough for an update to avoid them, and none of their text."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


def _phrase_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold()) or text.split()


def _phrase_key(words: Sequence[str]) -> int:
    return int.from_bytes(hashlib.blake2b(" ".join(words).encode("utf-8", "surrogatepass"), digest_size=8).digest())


class RemovedPhrases(NamedTuple):
    """What a model keeps of its removed prototypes, so that an update avoids them. It holds none of their text.

    For each phrase there is a hash of its words, their number, and the encoder's vector.
    """

    keys: np.ndarray
    sizes: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, phrases: Sequence[str], vectors: np.ndarray, earlier: "RemovedPhrases | None") -> "RemovedPhrases":
        words = [_phrase_words(phrase) for phrase in phrases]
        keys = np.array([_phrase_key(own) for own in words], np.uint64)
        sizes = np.array([len(own) for own in words])
        new = cls(keys, sizes, vectors.astype("<f2"))
        return new if earlier is None else cls(*map(np.concatenate, zip(earlier, new, strict=True)))

    def within(self, texts: Iterable[str]) -> np.ndarray:
        """Whether each text holds one of the phrases, in any letter case and punctuation."""
        keys = set(self.keys.tolist())
        sizes = set(self.sizes.tolist())

        def holds_one(text: str) -> bool:
            words = _phrase_words(text)
            runs = (words[at : at + size] for size in sizes for at in range(len(words) - size + 1))
            return any(_phrase_key(run) in keys for run in runs)

        return np.array([holds_one(text) for text in texts], bool)
