"""Which words the training texts of each class use, as hashes. Rare words and numbers are left out."""

import functools
import re
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.details import SEVERAL_TEXTS
from ..text.markup import FILL, rendered
from ..text.memo import Memo
from ..text.ragged import lengths

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}\u2600-\U0001faff]|(?<![^\W{_UNSPACED}])[^\W\d_{_UNSPACED}]{{1,5}}")
"""A word counts by its first five letters, so that its other forms count too."""
_WORD_OF_FORMAT_3 = re.compile(r"\b\w{1,5}|[\u2600-\U0001faff]")
_HASHES: Memo[str, int] = Memo(lambda word: zlib.crc32(word.encode("utf-8", "surrogatepass")))
_CHARACTERS = 1000
"""Of each text. More tell no more, and take longer."""
_MANY_TEXTS = 20
"""A word that this many texts hold tells nothing of any one of them."""
_FOREIGN = 0.75
"""A text starts to look foreign where it has less than this part of the usual share of known words."""


class _Found(NamedTuple):
    """Each text's distinct words, end to end: their `hashes`, their `sizes` in letters, and the `texts` of each."""

    hashes: np.ndarray
    sizes: np.ndarray
    texts: np.ndarray

    @classmethod
    def of(cls, words: Sequence[set[str]]) -> "_Found":
        flat = [word for own in words for word in own]
        hashes = np.fromiter(map(_HASHES.__getitem__, flat), np.uint32, len(flat))
        return cls(hashes, lengths(flat), np.repeat(np.arange(len(words)), lengths(words)))

    def pairs(self, chosen: np.ndarray, classes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """For each word and each class that is `chosen` for its text: the word's place, and a hash of the two."""
        places, numbers = np.nonzero(chosen[self.texts])
        return places, self.hashes[places] ^ np.array([_HASHES[f"{name}\n"] for name in classes], np.uint32)[numbers]


def words_of(text: str) -> set[str]:
    if (shown := rendered(text)) != text:
        shown = " ".join(shown.replace(FILL, "").split())
    return set(_WORD.findall(shown[:_CHARACTERS].lower()))


@functools.lru_cache(maxsize=1)
def _hashes_of(words: tuple[str, ...]) -> np.ndarray:
    return _Found.of([set(_WORD.findall(" ".join(words)))]).hashes


def _places(ordered: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = np.searchsorted(ordered, keys)
    return places, np.searchsorted(ordered, keys, "right") > places


class Wording(NamedTuple):
    """Sorted `words` with their `rarity`, then that of an unseen word. Sorted `pairs` of a word and a class.

    `usual` is the share of a new text's letters that lie in known words. Format 3 has none.
    """

    words: np.ndarray
    rarity: np.ndarray
    pairs: np.ndarray
    usual: np.ndarray | None = None

    @classmethod
    def of(
        cls, texts: Sequence[str], labels: np.ndarray, classes: Sequence[Any], earlier: "Wording | None"
    ) -> "Wording":
        """`labels` are booleans, [N, C]."""
        distinct = list({hash(text): at for at, text in enumerate(texts)}.values())
        found = _Found.of([words_of(texts[at]) for at in distinct])
        words, kinds, counts = np.unique(found.hashes, return_inverse=True, return_counts=True)
        kept, (places, pairs) = counts >= SEVERAL_TEXTS, found.pairs(labels[distinct], classes)
        usual = found.sizes @ (counts[kinds] > SEVERAL_TEXTS) / max(found.sizes.sum(), 1)  # Each text as if left out.
        words, pairs = words[kept], np.unique(pairs[kept[kinds[places]]])
        rarity = np.log((len(distinct) + 2) / (np.append(counts[kept], 0) + 1)).astype(np.float32)
        if earlier is not None and earlier.usual is not None:  # What it has learned before stays known.
            words, firsts = np.unique(np.append(words, earlier.words), return_index=True)
            rarity = np.append(np.append(rarity[:-1], earlier.rarity[:-1])[firsts], rarity[-1])
            pairs = np.union1d(pairs, earlier.pairs)
        return cls(words, rarity, pairs, np.array(usual))

    def without_rare_words(self, common: tuple[str, ...], classes: Sequence[Any]) -> "Wording":
        """Without the words that are in few texts and are not among the `common` words of the language."""
        in_texts = np.exp(self.rarity[-1] - self.rarity[:-1]) - 1
        hashes = _hashes_of(common)
        kept = (in_texts.round() >= _MANY_TEXTS) | ((in_texts.round() >= SEVERAL_TEXTS) & np.isin(self.words, hashes))
        gone = self.words[~kept, None] ^ np.array([_HASHES[f"{name}\n"] for name in classes], np.uint32)
        return Wording(self.words[kept], self.rarity[np.append(kept, True)], np.setdiff1d(self.pairs, gone), self.usual)

    def texts_with(self, words: Sequence[str]) -> tuple[np.ndarray, int]:
        """One more than the training texts that hold each of these `words_of` a text, and about how many there were."""
        places, known = _places(self.words, np.fromiter(map(_HASHES.__getitem__, words), np.uint32, len(words)))
        return np.exp(self.rarity[-1] - self.rarity[np.where(known, places, -1)]).round(), round(
            np.exp(self.rarity[-1])
        )

    def coverage(
        self, texts: Sequence[str], chosen: np.ndarray, classes: Sequence[Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two shares for each text. The first is of its words, by rarity, that one of its `chosen` classes has used.

        The second is one for a text in a language that training had, and falls to zero with its known words.
        """
        old = self.usual is None
        found = _Found.of(
            [set(_WORD_OF_FORMAT_3.findall(x[:_CHARACTERS].lower())) if old else words_of(x) for x in texts]
        )
        (places, known), (words, pairs) = _places(self.words, found.hashes), found.pairs(chosen, classes)

        def share(flags: np.ndarray, weights: np.ndarray) -> np.ndarray:
            totals = np.bincount(found.texts, weights, len(texts))
            return np.bincount(found.texts, weights * flags, len(texts)) / (totals + 1e-6)

        used = np.bincount(words, _places(self.pairs, pairs)[1], len(known)) > 0
        native = np.minimum((share(known, found.sizes) + 1e-6) / (_FOREIGN * (self.usual or 0) + 1e-6), 1.0)
        return share(used, self.rarity[np.where(known, places, -1)]), native
