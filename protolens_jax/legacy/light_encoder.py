"""The light encoder of formats 1 to 3: a table of words, and one layer over each window of them."""

import dataclasses
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.base import Encoder, Stored
from protolens_jax.encoders.rows import Rows
from protolens_jax.legacy import LIGHT_WORDS
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.folder import ENCODER
from protolens_jax.runtime.tensors import Params, json_bytes, tensor_bytes
from protolens_jax.text.ragged import lengths
from protolens_jax.text.simple_markup import blank_markup
from protolens_jax.text.vocabulary import PADDING, UNKNOWN, Vocabulary
from protolens_jax.text.words import Span, token_spans


def token_windows(text: str, length: int) -> list[Span]:
    """Offsets of every run of `length` words and marks of punctuation. A shorter text is one window."""
    tokens = token_spans(blank_markup(text))
    lasts = tokens[length - 1 :] or tokens[-1:]
    return [(first[0], last[1]) for first, last in zip(tokens, lasts, strict=False)]


class LightWindows(nn.Module):
    """tanh(b + sum_j table[word_{t+j}] W_j) for each window t of `length` words."""

    words: int
    dim: int
    length: int

    @nn.compact
    def __call__(self, ids: Int[Array, "B L"], *, training: bool = False) -> Float[Array, "B T D"]:
        table = self.param("table", nn.initializers.zeros, (self.words, self.dim))
        kernel = self.param("kernel", nn.initializers.zeros, (self.length, self.dim, self.dim))
        bias = self.param("bias", nn.initializers.zeros, (self.dim,))
        x = jnp.asarray(table)[ids] * (ids != PADDING)[..., None]
        count = ids.shape[1] - self.length + 1
        windows = jnp.concatenate([x[:, j : j + count] for j in range(self.length)], axis=-1)
        return jnp.tanh(windows @ kernel.reshape(-1, self.dim) + bias)


@dataclasses.dataclass(frozen=True, eq=False)
class LightEncoder(Encoder):
    """The light encoder of formats 1 to 3: a table of words, and one layer over each window of them."""

    vocabulary: Vocabulary
    weights: Params

    reader = "light"
    title = "the light encoder"

    @property
    def dim(self) -> int:
        return int(self.weights["kernel"].shape[-1])

    @property
    def module(self) -> LightWindows:
        return LightWindows(len(self.vocabulary), self.dim, len(self.weights["kernel"]))

    @property
    def params(self) -> Params:
        return self.weights

    def spans(self, text: str) -> list[Span]:
        return token_windows(text, len(self.weights["kernel"]))

    def _rows(self, ids: list[np.ndarray]) -> Rows:
        spare = len(self.weights["kernel"]) - 1
        tokens = lengths(ids)

        def take(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
            batch = np.full((shape[0], shape[1] + spare), PADDING, np.int32)
            for row, index in enumerate(indices.tolist()):
                batch[row, : tokens[index]] = ids[index]
            return batch

        return Rows(np.maximum(tokens - spare, tokens > 0)[:, None], take)

    def read(self, texts: Sequence[str]) -> Rows:
        return self._rows(list(map(self.vocabulary.encode, texts)))

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        width = len(self.weights["kernel"])
        return self._rows([self.vocabulary.encode(phrase)[:width] for phrase in phrases])

    def stored(self) -> Stored:
        return Stored({}, {ENCODER: tensor_bytes(self.weights), LIGHT_WORDS: json_bytes(self.vocabulary.words)})

    def check_phrase(self, phrase: str) -> None:
        if len(self.spans(phrase)) > 1:
            raise ProtoLensError(f"The phrase is too long: use at most {len(self.weights['kernel'])} words and marks.")
        if (self.vocabulary.encode(phrase) == UNKNOWN).all():
            raise ProtoLensError("This model knows none of the words in the phrase.")
