"""The layers of a transformer: BERT's, which most families share, and ModernBERT's."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.products import DENSE, product
from protolens_jax.runtime.architecture import Architecture, relative_position_buckets

INIT = nn.initializers.normal(0.02)
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_new": jax.nn.gelu,
    "relu": jax.nn.relu,
}


class MixedDense(nn.Module):
    """Multiplies in `dtype` and adds up in float32."""

    features: int
    dtype: str
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", INIT, (x.shape[-1], self.features))
        x = product(DENSE, x, kernel, self.dtype)
        return x + self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else x


def attend(query: Array, key: Array, value: Array, bias: Float[Array, "B P H L L"], dtype: str) -> Array:
    """Attention within each row. The first three arguments and the result are [B, N, H, D]."""
    (lines, tokens, *head), (_, rows, *_, length) = query.shape, bias.shape
    room = ((0, 0), (0, rows * length - tokens), (0, 0), (0, 0))
    query, key, value = (jnp.pad(x, room).reshape(-1, length, *head) for x in (query, key, value))
    scores = product("nqhd,nkhd->nhqk", query, key, dtype) * head[-1] ** -0.5
    attention = jax.nn.softmax(scores + bias.reshape(-1, *bias.shape[2:]))
    return product("nhqk,nkhd->nqhd", attention, value, dtype).reshape(lines, -1, *head)[:, :tokens]


class BertLayer(nn.Module):
    architecture: Architecture
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "B*N D"], bias: Float[Array, "B P H L L"]) -> tuple[Array, None]:
        arch = self.architecture
        dense = functools.partial(MixedDense, dtype=self.dtype)
        norm = functools.partial(nn.LayerNorm, epsilon=arch.epsilon, use_fast_variance=False)
        heads = (len(bias), -1, arch.heads, arch.dim // arch.heads)
        query, key, value = (dense(arch.dim, name=name)(x).reshape(heads) for name in ("query", "key", "value"))
        mixed = attend(query, key, value, bias, self.dtype).reshape(x.shape)
        x = norm(name="attention_norm")(x + dense(arch.dim, name="output")(mixed))
        hidden = ACTIVATIONS[arch.activation](dense(arch.hidden, name="expand")(x))
        return norm(name="final_norm")(x + dense(arch.dim, name="contract")(hidden)), None


def bert_states(
    module: Any, x: Float[Array, "B N D"], places: Int[Array, "B N"], bias: Float[Array, "B P 1 L L"]
) -> Float[Array, "B*N D"]:
    """From the tokens' vectors and their places in their windows. It runs inside the `Transformer` `module`."""
    arch = module.architecture
    positions = module.param("positions", INIT, (arch.positions, arch.dim))
    x += jnp.take(positions, arch.position_offset + places, axis=0, mode="clip")
    x = nn.LayerNorm(epsilon=arch.epsilon, use_fast_variance=False, name="embedding_norm")(x)
    if arch.relative_buckets:
        table = module.param("relative_bias", INIT, (arch.relative_buckets, arch.heads))
        bias += table[relative_position_buckets(bias.shape[-1], arch.relative_buckets)].transpose(2, 0, 1)
    return module.stacked(BertLayer, nn.broadcast)(x.reshape(-1, arch.dim), bias)[0]


class _LayerSettings(NamedTuple):
    first: Any
    reach: Any
    rates: Any


def _norm(architecture: Architecture, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=architecture.epsilon, use_bias=False, use_fast_variance=False, name=name)


def _rotated(x: Float[Array, "B N H D"], angles: Float[Array, "B N 1 D/2"]) -> Float[Array, "B N H D"]:
    (low, high), cos, sin = jnp.split(x, 2, axis=-1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


class _ModernLayer(nn.Module):
    architecture: Architecture
    dtype: str

    @nn.compact
    def __call__(
        self, x: Array, settings: _LayerSettings, places: Int[Array, "B N"], bias: Array
    ) -> tuple[Array, None]:
        arch, dense = self.architecture, functools.partial(MixedDense, dtype=self.dtype, use_bias=False)
        normed = jnp.where(
            settings.first, x, _norm(arch, "attention_norm")(x)
        )  # The embedding's norm serves the first.
        parts = dense(3 * arch.dim, name="project")(normed).reshape(*places.shape, 3, arch.heads, -1)
        query, key, value = jnp.unstack(parts, axis=2)
        angles = places[..., None, None] * settings.rates
        in_row = jnp.arange(bias.shape[-1])
        bias = jnp.where(jnp.abs(in_row[:, None] - in_row) > settings.reach, -1e9, bias)
        mixed = attend(_rotated(query, angles), _rotated(key, angles), value, bias, self.dtype)
        x += dense(arch.dim, name="output")(mixed.reshape(x.shape))
        hidden, gate = jnp.split(dense(2 * arch.hidden, name="expand")(_norm(arch, "mlp_norm")(x)), 2, axis=-1)
        return x + dense(arch.dim, name="contract")(ACTIVATIONS[arch.activation](hidden) * gate), None


def modernbert_states(module: Any, x: Array, places: Array, bias: Array) -> Array:
    arch = module.architecture
    local, half = np.array(arch.local), arch.dim // arch.heads // 2
    rates = np.where(local, arch.local_theta, arch.global_theta)[:, None] ** (-np.arange(half) / half)
    each = _LayerSettings(np.arange(arch.layers) == 0, np.where(local, arch.reach, arch.positions), rates.astype("f4"))
    x = _norm(arch, "embedding_norm")(x).reshape(-1, arch.dim)
    x, _ = module.stacked(_ModernLayer, (0, nn.broadcast, nn.broadcast))(x, each, places, bias)
    return _norm(arch, "final_norm")(x)


LAYOUTS = {"bert": bert_states, "modernbert": modernbert_states}
