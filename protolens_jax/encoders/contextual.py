"""Eq 1 as its authors ran it: a span is the mask-weighted mean of token states from one pass over the whole text."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from protolens_jax.encoders.base import CuttingEncoder
from protolens_jax.encoders.cache import EmbeddingCache, Keyed
from protolens_jax.encoders.cache_location import cache_folder
from protolens_jax.encoders.engines import engine_of
from protolens_jax.encoders.preprocessing import keys_of
from protolens_jax.encoders.rows import Rows, combined_rows, vector_rows
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.model.paper import WithContext
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.text.ragged import lengths, runs
from protolens_jax.text.words import without_surrogates


def _sum_by_window(pieces: Sequence[Any], states: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """Add up the `states` of the tokens in each of `windows`, which are offsets into the text that `pieces` encode."""
    is_word = np.array([not special for piece in pieces for special in piece.special_tokens_mask], bool)
    offsets = np.array([span for piece in pieces for span in piece.offsets]).reshape(-1, 2)
    starts, ends = offsets[is_word].T
    firsts = np.searchsorted(ends, windows[:, 0], "right")
    stops = np.searchsorted(starts, windows[:, 1])
    tokens, owners = runs(firsts, np.maximum(stops - firsts, 0))
    holds = csr_array((np.ones(len(tokens), np.float32), (owners, tokens)), (len(windows), len(starts)))
    sums: np.ndarray = holds @ states[is_word]
    return sums


@dataclasses.dataclass(frozen=True)
class ContextualEncoder(CuttingEncoder):
    """Reads each window alone, and also within its text.

    A token's mask is the sum of the weights of the windows that hold it. So the network needs only the sum of each
    window's states, which can be cached. The windows of `source` place the masks.
    """

    source: VectorEncoder
    cache: EmbeddingCache | None = None

    @property
    def dim(self) -> int:
        return self.source.dim

    def _context(self, texts: Sequence[str], offsets: Sequence[np.ndarray]) -> np.ndarray:
        """For every window, the sum of its tokens' states. A text too long for the transformer is read in pieces."""
        pretrained = self.source.pretrained
        prompted = [pretrained.prompt + without_surrogates(self.cutter.without_markup(text)) for text in texts]
        encodings = pretrained.tokenizer.backend.encode_batch(prompted)
        pieces_of_texts = [[first, *first.overflowing] for first in encodings]
        tokens = Tokens.of([piece.ids for pieces in pieces_of_texts for piece in pieces])
        states_of_pieces = iter(engine_of(pretrained).token_states(tokens))

        sums = [np.empty((0, self.dim), np.float32)]
        for pieces, windows in zip(pieces_of_texts, offsets, strict=True):
            states = np.concatenate([next(states_of_pieces) for _ in pieces])
            sums.append(_sum_by_window(pieces, states, windows + len(pretrained.prompt)))
        return np.concatenate(sums)

    def _key_windows(self, texts: Sequence[str]) -> tuple[np.ndarray, Any]:
        """Give the windows' cache keys. Each is its text's key plus its own number."""
        offsets = list(self.offsets(texts))
        numbers, owners = runs(np.zeros(len(texts), np.intp), lengths(offsets))
        keys = keys_of(map(without_surrogates, texts))[owners] + numbers.astype("<u8")
        return keys, (texts, offsets, owners)

    def _encode(self, unseen: Iterator[tuple[np.ndarray, Any, np.ndarray]]) -> Iterator[Keyed]:
        for keys, (texts, offsets, owners), places in unseen:
            needed = np.unique(owners[places])
            vectors = self._context([texts[at] for at in needed], [offsets[at] for at in needed])
            encoded_places = np.flatnonzero(np.isin(owners, needed))
            yield keys, vectors[np.searchsorted(encoded_places, places)]

    def read(self, texts: Sequence[str]) -> Rows:
        windows = self.source.read(texts)
        chunks = self.source.chunks(texts, "Reading whole texts")
        places = None
        if self.cache is None:
            parts = [self._context(chunk, list(self.offsets(chunk))) for chunk in chunks]
            vectors = np.concatenate([np.empty((0, self.dim), np.float32), *parts])
        else:
            places = self.cache.rows(map(self._key_windows, chunks), self._encode)
            vectors = self.cache.vectors()
        return combined_rows(WithContext, windows, vector_rows(vectors, windows.sizes, places))

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self.source.read_phrases(phrases)

    def trained(self, params: Any) -> Pretrained:
        return self.source.pretrained

    def cached(self, cache_dir: str, *, progress: bool = False) -> "ContextualEncoder":
        cuts = hashlib.sha256(repr(self.cutter).encode()).hexdigest()[:8]
        fingerprint = f"{self.source.pretrained.fingerprint}-context-{cuts}"
        cache = EmbeddingCache(cache_folder(cache_dir), fingerprint, self.dim)
        return ContextualEncoder(self.cutter, self.source.cached(cache_dir, progress=progress), cache)
