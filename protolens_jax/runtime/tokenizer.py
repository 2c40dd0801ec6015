"""Strings as a transformer's tokens."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.ragged import lengths, spread


class Tokens(NamedTuple):
    """The tokens of many strings, end to end, and how many each has."""

    ids: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, strings: Sequence[Sequence[int]]) -> "Tokens":
        return cls(np.fromiter(itertools.chain.from_iterable(strings), np.int32), lengths(strings))

    def take(self, numbers: np.ndarray) -> "Tokens":
        starts = (np.cumsum(self.sizes) - self.sizes)[numbers]
        sizes = self.sizes[numbers]
        return Tokens(self.ids[spread(starts, sizes)], sizes)

    def then(self, others: "Tokens") -> "Tokens":
        return Tokens(*map(np.concatenate, zip(self, others, strict=True)))


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """Reads each string after `prompt`, up to `max_tokens`."""

    json: str
    prompt: str
    max_tokens: int

    @functools.cached_property
    def backend(self) -> Any:
        import tokenizers  # A student alone does without it.

        backend = tokenizers.Tokenizer.from_str(self.json)
        backend.no_padding()
        backend.enable_truncation(self.max_tokens)
        return backend

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Tokenizer, dataclasses.astuple(self)

    def __call__(self, strings: Sequence[str]) -> list[list[int]]:
        # A batch would start the library's own threads, which ignore OMP_NUM_THREADS and hang after a fork.
        return [self.backend.encode(self.prompt + string).ids for string in strings]
