"""A student's words, and a fast way from a text to their numbers."""

import collections
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .memo import Memo
from .plain_tokens import plain_tokens
from .ragged import lengths
from .simple_markup import blank_markup
from .words import token_keys

PADDING = 0
"""The token that fills a batch."""
UNKNOWN = 1
"""The token for a word that the vocabulary lacks."""
RESERVED = 2
"""The words are numbered from here, after those two."""
_SHORTEST_STEM = 4
"""An unknown word may count as a known one that it starts with. Shorter ones would match by chance."""


class TokenRuns(NamedTuple):
    """The tokens of many words or windows. Each is a run of `ids`, with its start and its length."""

    ids: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray


class Vocabulary:
    """Maps tokens to numbers. An unknown token counts as the longest known word that it starts with, if any."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._numbers = {word: number for number, word in enumerate(self.words, RESERVED)}
        self._memo = Memo(self._encode_stretch)

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return Vocabulary, (self.words,)

    def __len__(self) -> int:
        return len(self.words) + RESERVED

    def _stem(self, key: str) -> int:
        for end in range(len(key) - 1, _SHORTEST_STEM - 1, -1):
            if number := self._numbers.get(key[:end]):
                return number
        return UNKNOWN

    def _look_up(self, keys: list[str]) -> np.ndarray:
        numbers = np.fromiter(map(self._numbers.get, keys, itertools.repeat(UNKNOWN)), np.intp, len(keys))
        unknown = np.flatnonzero(numbers == UNKNOWN)
        numbers[unknown] = list(map(self._stem, map(keys.__getitem__, unknown.tolist())))
        return numbers

    def _encode_stretch(self, stretch: str) -> tuple[int, ...]:
        return tuple(self._numbers.get(key) or self._stem(key) for key in token_keys(stretch))

    def encode_spans(self, text: str, starts: np.ndarray, ends: np.ndarray) -> TokenRuns:
        """Give the numbers of the tokens in each of these spans of a text whose markup is blank."""
        plain = plain_tokens(text, starts, ends)
        others = np.flatnonzero(~plain.is_plain)
        spans = map(slice, starts[others].tolist(), ends[others].tolist())
        encoded = list(map(self._memo.__getitem__, map(text.__getitem__, spans)))

        # The other spans' tokens go after the plain ones.
        plain_ids = self._look_up(plain.keys).take(plain.tokens)
        ids = np.append(plain_ids, np.fromiter(itertools.chain.from_iterable(encoded), np.intp))
        sizes = plain.counts.copy()
        firsts = np.cumsum(sizes) - sizes
        sizes[others] = lengths(encoded)
        firsts[others] = len(plain_ids) + np.cumsum(sizes[others]) - sizes[others]
        return TokenRuns(ids, firsts, sizes)

    def encode(self, text: str) -> np.ndarray:
        """One number for each of the text's `token_spans`."""
        # No token holds white space, so each stretch between spaces is worked out once and then looked up.
        encoded = map(self._memo.__getitem__, blank_markup(text).split())
        return np.fromiter(itertools.chain.from_iterable(encoded), np.int32)


def count_tokens(texts: Iterable[str]) -> collections.Counter[str]:
    """Count the texts in which each token occurs."""
    keys = Memo(token_keys)
    counts = collections.Counter[str]()
    for text in texts:
        tokens = itertools.chain.from_iterable(map(keys.__getitem__, blank_markup(text).split()))
        distinct_in_order = dict.fromkeys(tokens).keys()
        counts.update(distinct_in_order)
    return counts
