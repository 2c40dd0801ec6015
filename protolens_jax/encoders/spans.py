"""The paper's two forms of Eq 1, in which the transformer sees more than one window at a time."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import tokenizers
from jaxtyping import Array, Float, Int
from scipy.sparse import csr_array

from protolens_jax.encoders.base import CuttingEncoder
from protolens_jax.encoders.cache import EmbeddingCache, Keyed, cache_folder
from protolens_jax.encoders.preprocessing import PAD, Packed, Preprocessor, in_chunks, keys_of
from protolens_jax.encoders.rows import Rows, combined_rows, packed_rows, vector_rows
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.transformer import Transformer, module_of
from protolens_jax.encoders.vectors import VectorEncoder, engine_of
from protolens_jax.model.paper import WithContext, divide_by_heaviest
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.text.ragged import lengths, runs
from protolens_jax.text.words import without_surrogates

# Eq 1 as its authors ran it: a span is the mask-weighted mean of token states from one pass over the whole text.


@dataclasses.dataclass(frozen=True)
class ContextualEncoder(CuttingEncoder):
    """Eq 1 as its authors ran it: a span is the weighted mean of token states from one pass over the whole text.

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
        """Give the windows' cache keys. Each is its text's key plus its own number."""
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


# Eq 1 as the paper prints it: the transformer reads the masked text again, once for each prototype.

_SPECIAL_TOKEN = -1
"""The value of `WithText.first` for a token that every mask keeps."""


class WithText(NamedTuple):
    """The windows, and beside them the whole text's `tokens`. Each token lies in the windows from `first` up to `stop`.

    `first` is -1 for a special token such as [CLS], or a prompt's, which every mask keeps.
    """

    windows: Packed
    tokens: Int[Array, "B L"]
    first: Int[Array, "B L"]
    stop: Int[Array, "B L"]


def token_masks(inputs: WithText, weights: Float[Array, "B T K"], *, overlap: int) -> Float[Array, "B K L"]:
    """R of Eq 1: for each token the weight of its heaviest window, out of one. At most `overlap` windows hold it."""
    weights = divide_by_heaviest(weights)
    masks = (inputs.first == _SPECIAL_TOKEN)[..., None] * jnp.ones_like(weights[:, :1])
    for offset in range(overlap):
        window = (inputs.first + offset)[..., None]
        held = jnp.take_along_axis(weights, window, axis=1, mode="clip")
        masks = jnp.maximum(masks, jnp.where((window >= 0) & (window < inputs.stop[..., None]), held, 0.0))
    return masks.swapaxes(1, 2)


class SpanReader(Transformer):
    """Embeds each window or, given the windows' `weights`, each prototype's span."""

    overlap: int = 1

    def __call__(self, inputs: Any, *, training: bool = False, weights: Any = None) -> Array:  # type: ignore[override]
        if weights is None:
            return super().__call__(inputs.windows)
        masks = token_masks(inputs, weights, overlap=self.overlap)
        # A span's tokens close ranks, so not even their positions tell of the rest. Of a span that is longer
        # than the transformer reads, the heaviest stay.
        heaviest = jnp.argsort(-(masks + (inputs.first == _SPECIAL_TOKEN)[:, None]), axis=-1)
        heaviest = heaviest[..., : self.architecture.max_tokens]
        length = masks.shape[-1]
        order = jnp.sort(jnp.where(jnp.take_along_axis(masks, heaviest, axis=-1) > 0, heaviest, length), axis=-1)
        tokens, emphasis = (jnp.take_along_axis(x, order, -1, mode="clip") for x in (inputs.tokens[:, None], masks))
        spans = jnp.where(order < length, jnp.arange(masks.shape[1])[:, None], PAD)
        slots = jnp.where(spans[..., 0] == PAD, PAD, spans[..., 0] * spans.shape[-1])
        emphasis = jnp.where(order < length, emphasis, 1.0).reshape(len(spans), -1)
        return super().__call__(Packed(tokens.reshape(emphasis.shape), spans, slots), emphasis=emphasis)


def _with_text(windows: Rows, texts: list[np.ndarray]) -> Rows:
    """Add the three other fields of `WithText`, which `texts` hold, to the rows of `windows`."""
    sizes = np.column_stack([windows.sizes, np.array([text.shape[1] for text in texts], np.int64)])

    def take(indices: np.ndarray, shape: tuple[int, ...]) -> WithText:
        fields: Any = np.zeros((3, shape[0], shape[-1]), np.int32)
        for row, index in enumerate(indices):
            fields[:, row, : sizes[index, -1]] = texts[index]
        return WithText(windows.take(indices, shape[:-1]), *fields)

    return Rows(sizes, take)


@dataclasses.dataclass(frozen=True)
class LiteralEncoder(StreamingEncoder):
    """Eq 1 as the paper prints it: the transformer reads the masked text again, once for each prototype."""

    @property
    def module(self) -> SpanReader:
        plain, windows = module_of(self.source.pretrained), self.cutter
        overlap = windows.length + 1 if windows.stride else 2
        return SpanReader(plain.architecture, plain.dtype, rematerialise=True, overlap=overlap)

    @property
    def reads_once(self) -> bool:
        return False

    @functools.cached_property
    def _tokenizer(self) -> tokenizers.Tokenizer:
        tokenizer = tokenizers.Tokenizer.from_str(self.source.pretrained.tokenizer_json)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def _located(self, text: str) -> np.ndarray:
        prompt = self.source.pretrained.prompt
        encoding = self._tokenizer.encode(prompt + without_surrogates(self.cutter.without_markup(text)))
        starts, ends = np.array(encoding.offsets).reshape(-1, 2).T - len(prompt)
        windows = np.array(self.spans(text)).reshape(-1, 2)
        first, stop = np.searchsorted(windows[:, 1], starts, "right"), np.searchsorted(windows[:, 0], ends, "left")
        special = np.array(encoding.special_tokens_mask, bool) | (bool(prompt) & (ends <= 0))
        return np.stack([encoding.ids, np.where(special, _SPECIAL_TOKEN, first), stop])

    def read(self, texts: Sequence[str]) -> Rows:
        windows = packed_rows(
            map(Preprocessor(self.cutter, self.source.pretrained.tokenizer).lay_out, in_chunks(texts))
        )
        return _with_text(windows, [self._located(text) for text in texts])

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return _with_text(self.phrase_tokens(phrases), [np.empty((3, 0), np.int32)] * len(phrases))
