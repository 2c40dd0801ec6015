"""Which words the training texts of each class use, as hashes. They show how familiar a new text is."""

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
_HASHES: Memo[str, int] = Memo(lambda word: zlib.crc32(word.encode("utf-8", "surrogatepass")))
CHARACTERS_COMPARED = 1000
"""Only this much of each text is compared. More would take longer and tell no more."""
_MANY_TEXTS = 20
"""A word that this many texts hold tells nothing of any one of them."""
_FOREIGN = 0.75
"""A text starts to look foreign where it has less than this part of the usual share of known words."""


def _class_hashes(classes: Sequence[Any]) -> np.ndarray:
    return np.array([_HASHES[f"{name}\n"] for name in classes], np.uint32)


class _TextWords(NamedTuple):
    """Each text's distinct words, end to end: their `hashes`, their `sizes` in letters, and the `texts` of each."""

    hashes: np.ndarray
    sizes: np.ndarray
    texts: np.ndarray

    @classmethod
    def of(cls, words: Sequence[set[str]]) -> "_TextWords":
        flat = [word for own in words for word in own]
        hashes = np.fromiter(map(_HASHES.__getitem__, flat), np.uint32, len(flat))
        return cls(hashes, lengths(flat), np.repeat(np.arange(len(words)), lengths(words)))

    def pairs(self, chosen: np.ndarray, classes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        """For each word and each class that is `chosen` for its text: the word's place, and a hash of the two."""
        places, numbers = np.nonzero(chosen[self.texts])
        return places, self.hashes[places] ^ _class_hashes(classes)[numbers]


def words_of(text: str) -> set[str]:
    shown = rendered(text)
    if shown != text:
        shown = " ".join(shown.replace(FILL, "").split())
    return set(_WORD.findall(shown[:CHARACTERS_COMPARED].lower()))


@functools.lru_cache(maxsize=1)
def _hashes_of(words: tuple[str, ...]) -> np.ndarray:
    return _TextWords.of([set(_WORD.findall(" ".join(words)))]).hashes


def _look_up(ordered: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the place of each key among the `ordered` ones, and whether it is there."""
    places = np.searchsorted(ordered, keys)
    return places, np.searchsorted(ordered, keys, "right") > places


class TrainingVocabulary(NamedTuple):
    """The words that the training texts of each class use, as hashes. Rare words and numbers are left out.

    `words` are sorted, and `rarity` has an entry for each and then one for an unseen word. `pairs` are sorted hashes of
    a word with a class. `usual` is the share of a new text's letters that lie in known words.
    """

    words: np.ndarray
    rarity: np.ndarray
    pairs: np.ndarray
    usual: np.ndarray | None = None

    @classmethod
    def of(
        cls, texts: Sequence[str], labels: np.ndarray, classes: Sequence[Any], earlier: "TrainingVocabulary | None"
    ) -> "TrainingVocabulary":
        """Count the words of training texts, whose `labels` are booleans, [N, C]."""
        distinct = list({hash(text): at for at, text in enumerate(texts)}.values())
        found = _TextWords.of([words_of(texts[at]) for at in distinct])
        words, kinds, counts = np.unique(found.hashes, return_inverse=True, return_counts=True)
        is_known_elsewhere = counts[kinds] > SEVERAL_TEXTS  # Each text counts as if it were left out.
        usual = found.sizes @ is_known_elsewhere / max(found.sizes.sum(), 1)

        kept = counts >= SEVERAL_TEXTS
        words = words[kept]
        places, pairs = found.pairs(labels[distinct], classes)
        pairs = np.unique(pairs[kept[kinds[places]]])
        rarity = np.log((len(distinct) + 2) / (np.append(counts[kept], 0) + 1)).astype(np.float32)
        if earlier is not None and earlier.usual is not None:  # What it has learned before stays known.
            words, firsts = np.unique(np.append(words, earlier.words), return_index=True)
            rarity = np.append(np.concatenate([rarity[:-1], earlier.rarity[:-1]])[firsts], rarity[-1])
            pairs = np.union1d(pairs, earlier.pairs)
        return cls(words, rarity, pairs, np.array(usual))

    def without_rare_words(self, common: tuple[str, ...], classes: Sequence[Any]) -> "TrainingVocabulary":
        """Drop the words that few texts hold, unless they are among the `common` words of the language."""
        n_texts = (np.exp(self.rarity[-1] - self.rarity[:-1]) - 1).round()
        is_common = np.isin(self.words, _hashes_of(common))
        kept = (n_texts >= _MANY_TEXTS) | ((n_texts >= SEVERAL_TEXTS) & is_common)
        dropped_pairs = self.words[~kept, None] ^ _class_hashes(classes)
        return TrainingVocabulary(
            words=self.words[kept],
            rarity=self.rarity[np.append(kept, True)],
            pairs=np.setdiff1d(self.pairs, dropped_pairs),
            usual=self.usual,
        )

    def texts_with(self, words: Sequence[str]) -> tuple[np.ndarray, int]:
        """Estimate how many training texts hold each of these words, plus one, and how many texts there were."""
        hashes = np.fromiter(map(_HASHES.__getitem__, words), np.uint32, len(words))
        places, known = _look_up(self.words, hashes)
        rarity = self.rarity[np.where(known, places, -1)]
        return np.exp(self.rarity[-1] - rarity).round(), round(np.exp(self.rarity[-1]))

    def _words_of(self, text: str) -> set[str]:
        return words_of(text)

    def coverage(
        self, texts: Sequence[str], chosen: np.ndarray, classes: Sequence[Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give two shares for each text.

        The first is the share of its words, weighted by rarity, that one of its `chosen` classes has used. The second
        is one for a text in the language of training, and falls to zero with its known words.
        """
        found = _TextWords.of(list(map(self._words_of, texts)))
        places, known = _look_up(self.words, found.hashes)
        words, pairs = found.pairs(chosen, classes)

        def share(flags: np.ndarray, weights: np.ndarray) -> np.ndarray:
            totals = np.bincount(found.texts, weights, len(texts))
            return np.bincount(found.texts, weights * flags, len(texts)) / (totals + 1e-6)

        _, is_known_pair = _look_up(self.pairs, pairs)
        is_used = np.bincount(words, is_known_pair, len(known)) > 0
        rarity = self.rarity[np.where(known, places, -1)]
        least_native = _FOREIGN * (self.usual or 0)
        native = np.minimum((share(known, found.sizes) + 1e-6) / (least_native + 1e-6), 1.0)
        return share(is_used, rarity), native
