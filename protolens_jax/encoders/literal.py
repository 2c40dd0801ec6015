"""Eq 1 as the paper prints it: the transformer reads the masked text again, once for each prototype."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import tokenizers
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.packing import PAD, Packed
from protolens_jax.encoders.preprocessing import Preprocessor, in_chunks
from protolens_jax.encoders.rows import Rows, packed_rows
from protolens_jax.encoders.streaming import StreamingEncoder
from protolens_jax.encoders.transformer import Transformer, module_of
from protolens_jax.model.paper import divide_by_heaviest
from protolens_jax.text.words import without_surrogates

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
        holds_the_token = (window >= 0) & (window < inputs.stop[..., None])
        masks = jnp.maximum(masks, jnp.where(holds_the_token, held, 0.0))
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
        is_special = (inputs.first == _SPECIAL_TOKEN)[:, None]
        heaviest = jnp.argsort(-(masks + is_special), axis=-1)[..., : self.architecture.max_tokens]
        n_texts, n_prototypes, length = masks.shape
        is_in_span = jnp.take_along_axis(masks, heaviest, axis=-1) > 0
        order = jnp.sort(jnp.where(is_in_span, heaviest, length), axis=-1)
        is_real = order < length
        tokens = jnp.take_along_axis(inputs.tokens[:, None], order, -1, mode="clip")
        emphasis = jnp.take_along_axis(masks, order, -1, mode="clip")
        emphasis = jnp.where(is_real, emphasis, 1.0).reshape(n_texts, -1)

        # Each prototype's span is one row of attention.
        spans = jnp.where(is_real, jnp.arange(n_prototypes)[:, None], PAD)
        slots = jnp.where(spans[..., 0] == PAD, PAD, spans[..., 0] * spans.shape[-1])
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
    """Reads a text's windows and, beside them, all its tokens, for `SpanReader` to mask."""

    @property
    def module(self) -> SpanReader:
        plain = module_of(self.source.pretrained)
        overlap = self.cutter.length + 1 if self.cutter.stride else 2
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

    def _locate_tokens(self, text: str) -> np.ndarray:
        prompt = self.source.pretrained.prompt
        encoding = self._tokenizer.encode(prompt + without_surrogates(self.cutter.without_markup(text)))
        starts, ends = np.array(encoding.offsets).reshape(-1, 2).T - len(prompt)
        windows = np.array(self.spans(text)).reshape(-1, 2)
        first = np.searchsorted(windows[:, 1], starts, "right")
        stop = np.searchsorted(windows[:, 0], ends, "left")
        special = np.array(encoding.special_tokens_mask, bool) | (bool(prompt) & (ends <= 0))
        return np.stack([encoding.ids, np.where(special, _SPECIAL_TOKEN, first), stop])

    def read(self, texts: Sequence[str]) -> Rows:
        preprocessor = Preprocessor(self.cutter, self.source.pretrained.tokenizer)
        windows = packed_rows(map(preprocessor.lay_out, in_chunks(texts)))
        return _with_text(windows, [self._locate_tokens(text) for text in texts])

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return _with_text(self.phrase_tokens(phrases), [np.empty((3, 0), np.int32)] * len(phrases))
