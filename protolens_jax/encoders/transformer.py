"""BERT, DistilBERT, RoBERTa, XLM-R and MPNet as one Flax module."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

PAD = -1
"""Marks padding in token arrays, so that a literal "[PAD]" in a text stays an ordinary token."""


@dataclasses.dataclass(frozen=True)
class Architecture:
    """All that sets one pretrained encoder apart from another, besides its weights."""

    vocabulary: int
    dim: int
    layers: int
    heads: int
    hidden: int
    positions: int
    position_offset: int = 0
    relative_buckets: int = 0
    epsilon: float = 1e-12
    activation: str = "gelu"
    pooling: str = "mean"
    normalize: bool = False

    @property
    def max_tokens(self) -> int:
        return self.positions - self.position_offset

    @property
    def flops_per_token(self) -> int:
        """Of the dense layers, which are nearly all of the work on short windows."""
        return 2 * self.layers * self.dim * (4 * self.dim + 2 * self.hidden)


ACTIVATIONS = {
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_new": jax.nn.gelu,
    "relu": jax.nn.relu,
}


def relative_position_buckets(length: int, buckets: int) -> np.ndarray:
    """MPNet's bucket for each query and key: exact when near, logarithmic out to 128 tokens."""
    offset = np.arange(length)[None, :] - np.arange(length)[:, None]
    distance, half, exact = np.abs(offset), buckets // 2, buckets // 4
    octaves = np.log2(np.maximum(distance, exact) / exact) / np.log2(128 / exact)
    far = np.minimum(exact + (octaves * (half - exact)).astype(int), half - 1)
    return (offset > 0) * half + np.where(distance < exact, distance, far)


class _Dense(nn.Module):
    """Multiplies in `dtype` and adds up in float32."""

    features: int
    dtype: str

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.normal(0.02), (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        product = jnp.dot(x.astype(self.dtype), kernel.astype(self.dtype), preferred_element_type=jnp.float32)
        return product + bias


class _Layer(nn.Module):
    architecture: Architecture
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "N*L D"], bias: Float[Array, "N H L L"]) -> tuple[Array, None]:
        arch = self.architecture
        dense = functools.partial(_Dense, dtype=self.dtype)
        norm = functools.partial(nn.LayerNorm, epsilon=arch.epsilon, use_fast_variance=False)
        heads = (bias.shape[0], bias.shape[-1], arch.heads, arch.dim // arch.heads)
        query, key, value = (dense(arch.dim, name=name)(x).reshape(heads) for name in ("query", "key", "value"))
        attention = jax.nn.softmax(jnp.einsum("nqhd,nkhd->nhqk", query, key) * heads[-1] ** -0.5 + bias)
        mixed = jnp.einsum("nhqk,nkhd->nqhd", attention, value).reshape(x.shape)
        x = norm(name="attention_norm")(x + dense(arch.dim, name="output")(mixed))
        hidden = ACTIVATIONS[arch.activation](dense(arch.hidden, name="expand")(x))
        return norm(name="final_norm")(x + dense(arch.dim, name="contract")(hidden)), None


def _pool(states: Float[Array, "N L D"], real: Bool[Array, "N L"], pooling: str) -> Float[Array, "N D"]:
    if pooling == "cls":
        return states[:, 0]
    if pooling == "max":
        return jnp.where(real[..., None], states, -1e4).max(axis=1)
    return (states * real[..., None]).sum(axis=1) / jnp.maximum(real.sum(axis=1, keepdims=True), 1)


class Transformer(nn.Module):
    """One pooled embedding for each row of tokens. Rows never see each other."""

    architecture: Architecture
    dtype: str = "float32"
    rematerialise: bool = False

    @nn.compact
    def __call__(self, tokens: Int[Array, "*B L"]) -> Float[Array, "*B D"]:
        arch, length = self.architecture, tokens.shape[-1]
        rows = tokens.reshape(-1, length)
        real = rows != PAD
        init = nn.initializers.normal(0.02)
        x = jnp.asarray(self.param("tokens", init, (arch.vocabulary, arch.dim)))[jnp.maximum(rows, 0)]
        x += self.param("positions", init, (arch.positions, arch.dim))[arch.position_offset :][:length]
        x = nn.LayerNorm(epsilon=arch.epsilon, use_fast_variance=False, name="embedding_norm")(x)

        bias = jnp.where(real, 0.0, -1e9)[:, None, None, :]
        if arch.relative_buckets:
            table = self.param("relative_bias", init, (arch.relative_buckets, arch.heads))
            bias += table[relative_position_buckets(length, arch.relative_buckets)].transpose(2, 0, 1)

        layer: Any = nn.remat(_Layer, prevent_cse=False) if self.rematerialise else _Layer
        stack = nn.scan(
            layer, variable_axes={"params": 0}, split_rngs={"params": True}, in_axes=nn.broadcast, length=arch.layers
        )
        states, _ = stack(arch, self.dtype, name="layers")(x.reshape(-1, arch.dim), bias)
        pooled = _pool(states.reshape(x.shape), real, arch.pooling)
        if arch.normalize:
            pooled *= jax.lax.rsqrt(jnp.square(pooled).sum(axis=-1, keepdims=True) + 1e-24)
        return pooled.reshape(*tokens.shape[:-1], arch.dim)
