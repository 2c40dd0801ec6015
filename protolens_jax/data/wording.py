"""Which words the training texts of each class use, as hashes."""

import re
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.text.memo import Memo
from protolens_jax.text.ragged import lengths

_WORD = re.compile(r"\b\w{1,5}|[\u2600-\U0001faff]")
"""A word counts by its first five letters, so that its other forms count too."""
_HASHES: Memo[str, int] = Memo(lambda word: zlib.crc32(word.encode("utf-8", "surrogatepass")))
_CHARACTERS = 1000
"""Of each text. More tell no more, and take longer."""


def _hashes(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each text's distinct words, end to end, and the text of each."""
    words = [set(_WORD.findall(text[:_CHARACTERS].lower())) for text in texts]
    hashes = np.array([_HASHES[word] for own in words for word in own], np.uint32)
    return hashes, np.repeat(np.arange(len(texts)), lengths(words))


def _pairs(
    hashes: np.ndarray, owners: np.ndarray, chosen: np.ndarray, classes: Sequence[Any]
) -> tuple[np.ndarray, np.ndarray]:
    """For each word and each class that is `chosen` for its text: the word's place, and a hash of the two."""
    places, numbers = np.nonzero(chosen[owners])
    return places, hashes[places] ^ np.array([_HASHES[f"{name}\n"] for name in classes], np.uint32)[numbers]


def _places(ordered: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.searchsorted(ordered, keys)
    return places, np.searchsorted(ordered, keys, "right") > places


class Wording(NamedTuple):
    """Sorted `words` with their `rarity`, then that of an unseen word. Sorted `pairs` of a word and a class."""

    words: np.ndarray
    rarity: np.ndarray
    pairs: np.ndarray

    @classmethod
    def of(
        cls, texts: Sequence[str], labels: np.ndarray, classes: Sequence[Any], earlier: "Wording | None"
    ) -> "Wording":
        """`labels` are booleans, [N, C]."""
        hashes, owners = _hashes(texts)
        (words, counts), pairs = np.unique(hashes, return_counts=True), _pairs(hashes, owners, labels, classes)[1]
        rarity = np.log((len(texts) + 2) / (np.append(counts, 0) + 1)).astype(np.float32)
        return cls(words, rarity, np.union1d(pairs, pairs[:0] if earlier is None else earlier.pairs))

    def coverage(self, texts: Sequence[str], chosen: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
        """The share of each text's words, weighted by rarity, that one of its `chosen` classes has used."""
        hashes, owners = _hashes(texts)
        places, known = _places(self.words, hashes)
        weights, (words, pairs) = self.rarity[np.where(known, places, -1)], _pairs(hashes, owners, chosen, classes)
        used = np.bincount(words, _places(self.pairs, pairs)[1], len(hashes)) > 0
        return np.bincount(owners, weights * used, len(texts)) / (np.bincount(owners, weights, len(texts)) + 1e-6)
