"""A table of words and one layer over each window of them."""

import functools
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.config import Config
from protolens_jax.devices import check_not_forked
from protolens_jax.encoders.base import WEIGHTS, BaseEncoder, Stored, too_long
from protolens_jax.encoders.vocabulary import PADDING, UNKNOWN, Vocabulary
from protolens_jax.encoders.word_optimiser import table_optimiser
from protolens_jax.errors import ProtoLensError
from protolens_jax.model.inputs import Shifted
from protolens_jax.serialise import json_bytes, tensor_bytes
from protolens_jax.text.windows import token_windows
from protolens_jax.text.words import Span

BIAS_SCALE = 0.03
WORDS = "words.json"


class LightWindows(nn.Module):
    """tanh(b + sum_j table[word_{t+j}] W_j) for each window t of `length` words."""

    words: int
    dim: int
    length: int
    dropout: float = 0.0

    @nn.compact
    def __call__(self, words: Int[Array, "B L"] | Shifted, *, training: bool = False) -> Float[Array, "B T D"]:
        ids, shift = words if isinstance(words, Shifted) else Shifted(words)
        table = self.param("table", nn.initializers.normal(1.0), (self.words, self.dim))
        kernel = self.param("kernel", nn.initializers.normal(0.02), (self.length, self.dim, self.dim))
        # Not zero: a window of hidden or unknown words would have no direction, and a huge gradient.
        bias = self.param("bias", nn.initializers.normal(BIAS_SCALE), (self.dim,))
        shown = nn.Dropout(self.dropout, deterministic=not training)((ids != PADDING).astype(table.dtype))
        x = (jnp.asarray(table)[ids] + shift) * shown[..., None]
        count = ids.shape[1] - self.length + 1
        windows = jnp.concatenate([x[:, j : j + count] for j in range(self.length)], axis=-1)
        return jnp.tanh(windows @ kernel.reshape(-1, self.dim) + bias)


class FoldedWindows(nn.Module):
    """`LightWindows` with the products made in advance, one table for each place in the window."""

    words: int
    dim: int
    length: int

    @nn.compact
    def __call__(self, ids: Int[Array, "B L"], *, training: bool = False) -> Float[Array, "B T D"]:
        count = ids.shape[1] - self.length + 1
        tables = (self.param(f"table_{j}", nn.initializers.zeros, (self.words, self.dim)) for j in range(self.length))
        return jnp.tanh(sum(jnp.take(t, ids[:, j : j + count], axis=0, mode="clip") for j, t in enumerate(tables)))


@jax.jit
def _fold(weights: dict[str, Array]) -> dict[str, Array]:
    table = weights["table"].at[PADDING].set(0.0)
    folded = [jnp.matmul(table, kernel, precision="highest") for kernel in weights["kernel"]]
    folded[0] += weights["bias"]
    return {f"table_{j}": part for j, part in enumerate(folded)}


class TokenRows:
    """Each text's token numbers. A text shorter than a window is one window."""

    def __init__(self, ids: list[np.ndarray], length: int) -> None:
        tokens = np.fromiter(map(len, ids), np.int64, len(ids))
        self.sizes = np.maximum(tokens - length + 1, tokens > 0)[:, None]
        self._ids, self._length = ids, length

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        batch = np.full((shape[0], shape[1] + self._length - 1), PADDING, np.int32)
        for row, index in enumerate(indices.tolist()):
            batch[row, : len(self._ids[index])] = self._ids[index]
        return batch


class LightEncoder(BaseEncoder):
    """The light encoder with `weights` for `LightWindows`. Given no `dropout`, it is folded for prediction."""

    reader = "light"
    chunk_texts, chunk_characters = 8192, 3_000_000  # Word numbers are far smaller than embeddings.
    starts_blank = True
    optimisers = (("table", table_optimiser),)

    def __init__(self, vocabulary: Vocabulary, weights: dict[str, Any], *, dropout: float | None = None) -> None:
        self.vocabulary, self.weights, self._dropout = vocabulary, weights, dropout
        self.length = len(weights["kernel"])

    @property
    def dim(self) -> int:
        return int(self.weights["kernel"].shape[-1])

    @functools.cached_property
    def module(self) -> nn.Module:
        shape = (len(self.vocabulary), self.dim, self.length)
        return FoldedWindows(*shape) if self._dropout is None else LightWindows(*shape, self._dropout)

    @functools.cached_property
    def params(self) -> Any:
        check_not_forked()
        return _fold(self.weights) if isinstance(self.module, FoldedWindows) else self.weights

    def spans(self, text: str) -> list[Span]:
        return token_windows(text, self.length)

    def read(self, texts: Sequence[str]) -> TokenRows:
        return TokenRows([self.vocabulary.encode(text) for text in texts], self.length)

    def read_phrases(self, phrases: Sequence[str]) -> TokenRows:
        return TokenRows([self.vocabulary.encode(phrase)[: self.length] for phrase in phrases], self.length)

    def trained(self, params: Any) -> "LightEncoder":
        return LightEncoder(self.vocabulary, jax.device_get(params))

    def stored(self) -> Stored:
        return Stored({}, {WEIGHTS: tensor_bytes(self.weights), WORDS: json_bytes(self.vocabulary.words)})

    def title(self, config: Config) -> str:
        return "the light encoder"

    def trains(self, config: Config) -> bool:
        return True

    def check_phrase(self, phrase: str, config: Config) -> None:
        if len(self.spans(phrase)) > 1:
            raise too_long(f"{self.length} words and marks of punctuation")
        if (self.vocabulary.encode(phrase) == UNKNOWN).all():
            raise ProtoLensError("This model knows none of the words in the phrase.")
