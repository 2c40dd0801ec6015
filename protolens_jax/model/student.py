"""A small network that learns to put a window where the transformer and the class MLP put it."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.model.similarity import unit

WORD_DIM = 96
"""The length of a word's vector."""
FEW = (40, 80, 40)
"""The filters, the hidden units and the rank of a student for few classes."""
MANY = (192, 384, 160)
"""The same for many classes, whose vectors span more directions."""
_MOST_OF_A_FEW = 8
"""Up to this many classes count as few."""


class StudentTokens(NamedTuple):
    """The tokens of many windows, end to end. Padding belongs to a window past the last."""

    vectors: Float[Array, "N E"]
    windows: Int[Array, " N"]


class StudentNetwork(nn.Module):
    """A convolution over three tokens, its maximum and scaled sum over the window, an MLP and a basis of low rank."""

    dim: int
    n_classes: int

    @nn.compact
    def __call__(self, tokens: StudentTokens, count: int) -> Float[Array, "W D"]:
        filters, hidden_units, rank = FEW if self.n_classes <= _MOST_OF_A_FEW else MANY
        x, windows = tokens
        before = jnp.roll(x, 1, axis=0) * (jnp.roll(windows, 1) == windows)[:, None]
        after = jnp.roll(x, -1, axis=0) * (jnp.roll(windows, -1) == windows)[:, None]
        features = nn.relu(nn.Dense(filters, name="convolution")(jnp.concatenate([before, x, after], axis=1)))

        sizes = jax.ops.segment_sum(jnp.ones(len(x)), windows, count, indices_are_sorted=True)
        total = jax.ops.segment_sum(features, windows, count, indices_are_sorted=True)
        most = nn.relu(jax.ops.segment_max(features, windows, count, indices_are_sorted=True))
        pooled = jnp.concatenate([most, total * jax.lax.rsqrt(jnp.maximum(sizes, 1.0))[:, None]], axis=1)
        hidden = nn.relu(nn.Dense(hidden_units, name="expand")(pooled))
        codes = nn.Dense(rank, name="contract")(hidden)
        return unit(nn.Dense(self.dim, use_bias=False, name="basis")(codes))
