"""The light encoder's words, and a fast way from a text to their numbers."""

import collections
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from protolens_jax.text.words import blank_markup, token_keys

PADDING, UNKNOWN = 0, 1
RESERVED = 2
_SHORTEST_STEM = 4
_MEMO_ENTRIES = 300_000
_LONGEST_MEMO_KEY = 40
_PLAIN = re.compile(r"""(["(]?)([A-Za-z]{1,64})([.,;:!?")]{0,3})""")
"""A short cut for the commonest stretches: one English word with some punctuation."""


class _Memo(dict[str, bytes]):
    """Remembers what `compute` gave for short keys, up to a fixed number of them."""

    def __init__(self, compute: Callable[[str], bytes]) -> None:
        self._compute = compute

    def __missing__(self, key: str) -> bytes:
        value = self._compute(key)
        if len(self) >= _MEMO_ENTRIES:
            self.clear()
        if len(key) <= _LONGEST_MEMO_KEY:
            self[key] = value
        return value


class Vocabulary:
    """Numbers tokens. An unknown one counts as the longest known word that it starts with, if any."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._codes = {word: _code(number) for number, word in enumerate(self.words, RESERVED)}
        self._memo = _Memo(self._chunk)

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
        if chunk.isascii() and (code := self._codes.get(chunk.lower())):
            return code
        if plain := _PLAIN.fullmatch(chunk):
            word = plain[2].lower()
            return self._memo[plain[1]] + (self._codes.get(word) or self._stem(word)) + self._memo[plain[3]]
        return b"".join([self._codes.get(key) or self._stem(key) for key in token_keys(chunk)])

    def encode(self, text: str) -> np.ndarray:
        """One number for each of the text's `token_spans`."""
        # No token holds white space, so each stretch between spaces is worked out once and then looked up.
        return np.frombuffer(b"".join(map(self._memo.__getitem__, blank_markup(text).split())), "<i4")


def _code(number: int) -> bytes:
    return number.to_bytes(4, "little")


def count_tokens(texts: Iterable[str]) -> collections.Counter[str]:
    """How often each token occurs."""
    chunks: collections.Counter[str] = collections.Counter()
    for text in texts:
        chunks.update(blank_markup(text).split())
    tokens: collections.Counter[str] = collections.Counter()
    for chunk, count in chunks.items():
        for key in token_keys(chunk):
            tokens[key] += count
    return tokens
