"""The host's work on a chunk of texts before the transformer's. Workers run it, so it imports no JAX."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.encoders.packing import lay_out
from protolens_jax.runtime.tokens import Tokenizer, Tokens
from protolens_jax.text.batches import chunks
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
    offsets: np.ndarray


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
        strings = self.cutter.strings(windows := self.cutter.cut(texts))
        return Cut(strings, keys_of(strings), np.diff(windows.edges), windows.offsets.astype(np.int32))

    def cut_phrases(self, phrases: Sequence[str]) -> Cut:
        strings, sizes = list(map(self.cutter.phrase, phrases)), lengths(phrases)
        return Cut(strings, keys_of(strings), np.ones_like(sizes), np.column_stack([0 * sizes, sizes]))

    def tokenise(self, named: tuple[np.ndarray, Sequence[str]]) -> tuple[np.ndarray, Tokens]:
        return named[0], Tokens.of(self.tokenizer(named[1]))

    def lay_out(self, texts: Sequence[str]) -> LaidOut:
        windows = self.cutter.cut(texts)
        return LaidOut.of(Tokens.of(self.tokenizer(self.cutter.strings(windows))), np.diff(windows.edges))
