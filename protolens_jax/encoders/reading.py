"""The host's work on a chunk of texts before the transformer's. Workers run it, so it imports no JAX."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.data.batches import chunks
from protolens_jax.encoders.packing import lay_out
from protolens_jax.encoders.tokens import Tokenizer, Tokens
from protolens_jax.text.ragged import lengths, split
from protolens_jax.text.windows import Cutter

_CHUNK_TEXTS, _CHUNK_CHARACTERS = 4096, 150_000


def in_chunks(texts: Iterable[str]) -> Iterator[Sequence[str]]:
    """Runs of texts that are worth a message to a worker, and keep a progress bar moving on a CPU."""
    return chunks(texts, _CHUNK_TEXTS, _CHUNK_CHARACTERS, len)


def keys_of(strings: Iterable[str]) -> np.ndarray:
    """The strings' keys in the embedding cache."""
    digests = b"".join(hashlib.blake2b(string.encode(), digest_size=8).digest() for string in strings)
    return np.frombuffer(digests, ">u8").astype("<u8")


class Cut(NamedTuple):
    """The windows of some texts, end to end, and how many each text has."""

    strings: list[str]
    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, groups: Sequence[Sequence[str]]) -> "Cut":
        strings = [string for group in groups for string in group]
        return cls(strings, keys_of(strings), lengths(groups))


class LaidOut(NamedTuple):
    """Texts as lines of tokens. `sizes`, [N, 3], are each one's windows, its line's length and its longest window."""

    tokens: Tokens
    starts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, tokens: Tokens, counts: np.ndarray) -> "LaidOut":
        starts: list[int] = []
        sizes = []
        for text in split(tokens.sizes, np.append(0, np.cumsum(counts))):
            own = lay_out(windows := text.tolist())
            starts += own
            sizes.append((len(own), max(map(int.__add__, own, windows), default=0), max(windows, default=0)))
        return cls(tokens, np.array(starts, np.intp), np.array(sizes, np.int64).reshape(-1, 3))


class Reader(NamedTuple):
    cutter: Cutter
    tokenizer: Tokenizer

    def cut(self, texts: Sequence[str]) -> Cut:
        return Cut.of(list(self.cutter.strings(texts)))

    def cut_phrases(self, phrases: Sequence[str]) -> Cut:
        return Cut.of([[self.cutter.phrase(phrase)] for phrase in phrases])

    def tokenise(self, named: tuple[np.ndarray, Sequence[str]]) -> tuple[np.ndarray, Tokens]:
        return named[0], Tokens.of(self.tokenizer(named[1]))

    def lay_out(self, texts: Sequence[str]) -> LaidOut:
        groups = list(self.cutter.strings(texts))
        tokens = Tokens.of(self.tokenizer([string for group in groups for string in group]))
        return LaidOut.of(tokens, lengths(groups))
