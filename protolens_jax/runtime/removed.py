"""What a model keeps of its removed prototypes: enough for an update to avoid them, and none of their text."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold()) or text.split()


def _key(words: Sequence[str]) -> int:
    return int.from_bytes(hashlib.blake2b(" ".join(words).encode("utf-8", "surrogatepass"), digest_size=8).digest())


class Removed(NamedTuple):
    """For each phrase, a hash of its words, their number, and the encoder's vector for it."""

    keys: np.ndarray
    sizes: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, phrases: Sequence[str], vectors: np.ndarray, earlier: "Removed | None") -> "Removed":
        words = list(map(_words, phrases))
        new = cls(np.array(list(map(_key, words)), np.uint64), np.array(list(map(len, words))), vectors.astype("<f2"))
        return new if earlier is None else cls(*map(np.concatenate, zip(earlier, new, strict=True)))

    def within(self, texts: Iterable[str]) -> np.ndarray:
        """Whether each text holds one of the phrases, in any letter case and punctuation."""
        keys, sizes = set(self.keys.tolist()), set(self.sizes.tolist())
        return np.array(
            [
                any(_key(words[at : at + size]) in keys for size in sizes for at in range(len(words) - size + 1))
                for words in map(_words, texts)
            ],
            bool,
        )
