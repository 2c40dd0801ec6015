"""Eq 1 as its authors ran it: a span is the mask-weighted mean of token states from one pass over the whole text.

A token's mask is the sum of the weights of the windows that hold it. So the sum of each window's states is all that
the network needs, and that can be cached.
"""

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from protolens_jax.config import Config
from protolens_jax.encoders.base import BaseEncoder, Stored
from protolens_jax.encoders.cache import EmbeddingCache, Keyed, cache_folder
from protolens_jax.encoders.reading import keys_of
from protolens_jax.encoders.tokens import Tokens
from protolens_jax.encoders.vectors import VectorEncoder, VectorRows
from protolens_jax.model.inputs import WithContext
from protolens_jax.text.ragged import lengths, runs
from protolens_jax.text.windows import without_markup
from protolens_jax.text.words import Span, without_surrogates


class _RowsWithContext:
    def __init__(self, windows: VectorRows, context: VectorRows) -> None:
        self._parts, self.sizes = (windows, context), windows.sizes

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        windows, context = self._parts
        return WithContext(windows.take(indices, shape), context.take(indices, shape))  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class ContextualEncoder(BaseEncoder):
    """The windows of `source`, which place the masks, and beside each the states of its tokens within the text."""

    source: VectorEncoder
    cache: EmbeddingCache | None = None
    caveat = (
        "This model scores each span with the whole text in view, so words outside a span can move its figure. "
        "A span shows where the model looked, and not all that it read."
    )

    @property
    def dim(self) -> int:
        return self.source.dim

    def spans(self, text: str) -> list[Span]:
        return self.source.spans(text)

    def offsets(self, texts: Iterable[str]) -> Iterator[np.ndarray]:
        return self.source.offsets(texts)

    def _context(self, texts: Sequence[str], offsets: Sequence[np.ndarray]) -> np.ndarray:
        """For every window, the sum of its tokens' states. A text too long for the transformer is read in pieces."""
        pretrained, prompt = self.source.pretrained, self.source.pretrained.prompt
        shown = (without_markup(text, rules=self.source.windows.rules) for text in texts)
        found = pretrained.tokenizer.backend.encode_batch([prompt + without_surrogates(text) for text in shown])
        pieces = [[first, *first.overflowing] for first in found]
        states = iter(pretrained.token_states(Tokens.of([piece.ids for text in pieces for piece in text])))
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

    def read(self, texts: Sequence[str]) -> _RowsWithContext:
        windows, chunks = self.source.read(texts), self.source.chunks(texts, "Reading whole texts")
        if self.cache is None:
            parts = [self._context(chunk, list(self.offsets(chunk))) for chunk in chunks]
            vectors = np.concatenate([np.empty((0, self.dim), np.float32), *parts])
            return _RowsWithContext(windows, VectorRows(vectors, np.arange(len(vectors)), windows.sizes))
        rows = self.cache.rows(map(self._keyed, chunks), self._encode)
        return _RowsWithContext(windows, VectorRows(self.cache.vectors(), rows, windows.sizes))

    def read_phrases(self, phrases: Sequence[str]) -> VectorRows:
        return self.source.read_phrases(phrases)

    def trained(self, params: Any) -> "ContextualEncoder":
        return ContextualEncoder(self.source.trained(params))

    def precise(self) -> "ContextualEncoder | None":
        return None if (source := self.source.precise()) is None else ContextualEncoder(source)

    def stored(self) -> Stored:
        return self.source.stored()

    def title(self, config: Config) -> str:
        return f"{config.encoder.name}, with the whole text in view"

    def cached(self, config: Config, *, progress: bool = False) -> "ContextualEncoder":
        cuts = hashlib.sha256(repr(self.source.windows).encode()).hexdigest()[:8]
        fingerprint = f"{self.source.pretrained.fingerprint}-context-{cuts}"
        cache = EmbeddingCache(cache_folder(config.encoder.cache_dir), fingerprint, self.dim)
        return ContextualEncoder(self.source.cached(config, progress=progress), cache)
