"""A student's words, and a fast way from a text to their numbers."""

import collections
import itertools
import operator
import re
from collections.abc import Iterable, Sequence

import numpy as np

from .ragged import lengths
from .words import Memo, blank_markup, token_keys

PADDING = 0
"""The token that fills a batch."""
UNKNOWN = 1
"""The token for a word that the vocabulary lacks."""
RESERVED = 2
"""The words are numbered from here, after those two."""
_SHORTEST_STEM = 4
"""An unknown word may count as a known one that it starts with. Shorter ones would match by chance."""
_PLAIN = re.compile(r"""(?:[A-Za-z]{1,64}+(?:'[A-Za-z]{1,16}+)?+(?![A-Za-z])|[ ()*/"!?.,;:-]){1,32}""")
_PLAIN_TOKEN = re.compile(r"[a-z]+(?:'[a-z]+)?|" + "|".join(rf"\{mark}(?!\{mark})" for mark in '()*/"!?.,;:-'))
"""A fast pattern for the commonest case: English words with some punctuation."""


class Vocabulary:
    """Maps tokens to numbers. An unknown token counts as the longest known word that it starts with, if any."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._codes = {word: _code(number) for number, word in enumerate(self.words, RESERVED)}
        self._memo = Memo(self._chunk)

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return Vocabulary, (self.words,)

    def __len__(self) -> int:
        return len(self.words) + RESERVED

    def _stem(self, key: str) -> bytes:
        for end in range(len(key) - 1, _SHORTEST_STEM - 1, -1):
            if code := self._codes.get(key[:end]):
                return code
        return _code(UNKNOWN)

    def _chunk(self, chunk: str) -> bytes:
        keys = _PLAIN_TOKEN.findall(chunk.lower()) if _PLAIN.fullmatch(chunk) else token_keys(chunk)
        return b"".join([self._codes.get(key) or self._stem(key) for key in keys])

    def encode_words(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Give the numbers of all the words' tokens, end to end, and how many tokens each word has."""
        # Most are a known word and some punctuation, which takes no step in Python.
        cores = list(map(str.rstrip, words, itertools.repeat(".,;:!?)")))
        known = list(map(self._codes.get, map(str.lower, cores), itertools.repeat(b"")))
        codes = list(map(operator.add, known, map(self._memo.__getitem__, map(str.removeprefix, words, cores))))
        for place in np.flatnonzero(lengths(known) == 0).tolist():
            codes[place] = self._memo[words[place]]
        return np.frombuffer(b"".join(codes), "<i4"), lengths(codes) // 4

    def encode(self, text: str) -> np.ndarray:
        """One number for each of the text's `token_spans`."""
        # No token holds white space, so each stretch between spaces is worked out once and then looked up.
        return np.frombuffer(b"".join(map(self._memo.__getitem__, blank_markup(text).split())), "<i4")


def _code(number: int) -> bytes:
    return number.to_bytes(4, "little")


def count_tokens(texts: Iterable[str]) -> collections.Counter[str]:
    """Count the texts in which each token occurs."""
    keys, counts = Memo(token_keys), collections.Counter[str]()
    for text in texts:
        counts.update(dict.fromkeys(itertools.chain(*map(keys.__getitem__, blank_markup(text).split()))).keys())
    return counts
