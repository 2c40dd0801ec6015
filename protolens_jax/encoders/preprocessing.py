"""The host's work before the transformer's: cut, tokenise and pack texts. Workers run it, so it imports no JAX."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.encoders.packing import TokenLayout
from protolens_jax.runtime.tokenizer import Tokenizer, Tokens
from protolens_jax.text.chunks import chunks
from protolens_jax.text.cutter import Cutter
from protolens_jax.text.ragged import lengths

_CHUNK_TEXTS = 4096
"""A chunk has enough texts to be worth a message to a worker."""
_CHUNK_CHARACTERS = 150_000
"""It has little enough text to keep a progress bar moving on a CPU."""


def in_chunks(texts: Iterable[str]) -> Iterator[Sequence[str]]:
    """Split texts into chunks for the workers."""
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


class Preprocessor(NamedTuple):
    """Cuts and tokenises a chunk of texts, before the transformer reads them."""

    cutter: Cutter
    tokenizer: Tokenizer

    def cut(self, texts: Sequence[str]) -> Cut:
        windows = self.cutter.cut(texts)
        strings = self.cutter.strings(windows)
        return Cut(strings, keys_of(strings), np.diff(windows.edges), windows.offsets.astype(np.int32))

    def cut_phrases(self, phrases: Sequence[str]) -> Cut:
        strings = list(map(self.cutter.phrase, phrases))
        ends = lengths(phrases)
        offsets = np.column_stack([np.zeros_like(ends), ends])
        return Cut(strings, keys_of(strings), np.ones_like(ends), offsets)

    def tokenise(self, named: tuple[np.ndarray, Sequence[str]]) -> tuple[np.ndarray, Tokens]:
        names, strings = named
        return names, Tokens.of(self.tokenizer(strings))

    def lay_out(self, texts: Sequence[str]) -> TokenLayout:
        windows = self.cutter.cut(texts)
        tokens = Tokens.of(self.tokenizer(self.cutter.strings(windows)))
        return TokenLayout.of(tokens, np.diff(windows.edges))
