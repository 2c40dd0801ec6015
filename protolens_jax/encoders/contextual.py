"""Eq 1 as its authors ran it: a span is the mask-weighted mean of token states from one pass over the whole text.

A token's mask is the sum of the weights of the windows that hold it. So the sum of each window's states is all that
the network needs, and that can be cached.
"""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from protolens_jax.encoders.base import CuttingEncoder, Rows
from protolens_jax.encoders.cache import EmbeddingCache, Keyed, cache_folder
from protolens_jax.encoders.reading import keys_of
from protolens_jax.encoders.rows import combined_rows, vector_rows
from protolens_jax.encoders.vectors import VectorEncoder, engine_of
from protolens_jax.model.inputs import WithContext
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tokens import Tokens
from protolens_jax.text.ragged import lengths, runs
from protolens_jax.text.words import without_surrogates


@dataclasses.dataclass(frozen=True)
class ContextualEncoder(CuttingEncoder):
    """The windows of `source`, which place the masks, and beside each the states of its tokens within the text."""

    source: VectorEncoder
    cache: EmbeddingCache | None = None

    @property
    def dim(self) -> int:
        return self.source.dim

    def _context(self, texts: Sequence[str], offsets: Sequence[np.ndarray]) -> np.ndarray:
        """For every window, the sum of its tokens' states. A text too long for the transformer is read in pieces."""
        pretrained, prompt = self.source.pretrained, self.source.pretrained.prompt
        shown = map(self.cutter.without_markup, texts)
        found = pretrained.tokenizer.backend.encode_batch([prompt + without_surrogates(text) for text in shown])
        pieces = [[first, *first.overflowing] for first in found]
        states = iter(engine_of(pretrained).token_states(Tokens.of([piece.ids for text in pieces for piece in text])))
        sums = [np.empty((0, self.dim), np.float32)]
        for text, windows in zip(pieces, offsets, strict=True):
            words = np.array([not special for piece in text for special in piece.special_tokens_mask], bool)
            starts, ends = np.array([at for piece in text for at in piece.offsets]).reshape(-1, 2)[words].T - len(
                prompt
            )
            first, stop = np.searchsorted(ends, windows[:, 0], "right"), np.searchsorted(starts, windows[:, 1])
            tokens, owners = runs(first, np.maximum(stop - first, 0))
            holds = csr_array((np.ones(len(tokens), np.float32), (owners, tokens)), (len(windows), len(starts)))
            sums.append(holds @ np.concatenate([next(states) for _ in text])[words])
        return np.concatenate(sums)

    def _keyed(self, texts: Sequence[str]) -> tuple[np.ndarray, Any]:
        """A window's key is its text's, plus its number."""
        offsets = list(self.offsets(texts))
        numbers, owners = runs(np.zeros(len(texts), np.intp), lengths(offsets))
        return keys_of(map(without_surrogates, texts))[owners] + numbers.astype("<u8"), (texts, offsets, owners)

    def _encode(self, unseen: Iterator[tuple[np.ndarray, Any, np.ndarray]]) -> Iterator[Keyed]:
        for keys, (texts, offsets, owners), places in unseen:
            needed = np.unique(owners[places])
            vectors = self._context([texts[at] for at in needed], [offsets[at] for at in needed])
            yield keys, vectors[np.searchsorted(np.flatnonzero(np.isin(owners, needed)), places)]

    def read(self, texts: Sequence[str]) -> Rows:
        windows, chunks, places = self.source.read(texts), self.source.chunks(texts, "Reading whole texts"), None
        if self.cache is None:
            parts = [self._context(chunk, list(self.offsets(chunk))) for chunk in chunks]
            vectors = np.concatenate([np.empty((0, self.dim), np.float32), *parts])
        else:
            places = self.cache.rows(map(self._keyed, chunks), self._encode)
            vectors = self.cache.vectors()
        return combined_rows(WithContext, windows, vector_rows(vectors, windows.sizes, places))

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self.source.read_phrases(phrases)

    def trained(self, params: Any) -> Pretrained:
        return self.source.pretrained

    def cached(self, cache_dir: str, *, progress: bool = False) -> "ContextualEncoder":
        cuts = hashlib.sha256(repr(self.cutter).encode()).hexdigest()[:8]
        cache = EmbeddingCache(
            cache_folder(cache_dir), f"{self.source.pretrained.fingerprint}-context-{cuts}", self.dim
        )
        return ContextualEncoder(self.cutter, self.source.cached(cache_dir, progress=progress), cache)
