"""ModernBERT's layers: rotary positions, a norm before each block, a gated MLP, and mostly local attention."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.layers import ACTIVATIONS, MixedDense, attend
from protolens_jax.runtime.transformer import Architecture


class _LayerSettings(NamedTuple):
    first: Any
    reach: Any
    rates: Any


def _modern_norm(architecture: Architecture, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=architecture.epsilon, use_bias=False, use_fast_variance=False, name=name)


def _rotate(x: Float[Array, "B N H D"], angles: Float[Array, "B N 1 D/2"]) -> Float[Array, "B N H D"]:
    low, high = jnp.split(x, 2, axis=-1)
    cos = jnp.cos(angles)
    sin = jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


class _ModernLayer(nn.Module):
    architecture: Architecture
    dtype: str

    @nn.compact
    def __call__(
        self, x: Array, settings: _LayerSettings, places: Int[Array, "B N"], bias: Array
    ) -> tuple[Array, None]:
        arch = self.architecture
        dense = functools.partial(MixedDense, dtype=self.dtype, use_bias=False)
        # The embedding's norm serves the first layer.
        normed = jnp.where(settings.first, x, _modern_norm(arch, "attention_norm")(x))
        parts = dense(3 * arch.dim, name="project")(normed).reshape(*places.shape, 3, arch.heads, -1)
        query, key, value = jnp.unstack(parts, axis=2)
        angles = places[..., None, None] * settings.rates
        in_row = jnp.arange(bias.shape[-1])
        bias = jnp.where(jnp.abs(in_row[:, None] - in_row) > settings.reach, -1e9, bias)
        mixed = attend(_rotate(query, angles), _rotate(key, angles), value, bias, self.dtype)
        x += dense(arch.dim, name="output")(mixed.reshape(x.shape))
        normed = _modern_norm(arch, "mlp_norm")(x)
        hidden, gate = jnp.split(dense(2 * arch.hidden, name="expand")(normed), 2, axis=-1)
        return x + dense(arch.dim, name="contract")(ACTIVATIONS[arch.activation](hidden) * gate), None


def modernbert_states(module: Any, x: Array, places: Array, bias: Array) -> Array:
    arch = module.architecture
    is_local = np.array(arch.local)
    half = arch.dim // arch.heads // 2
    theta = np.where(is_local, arch.local_theta, arch.global_theta)
    rates = theta[:, None] ** (-np.arange(half) / half)
    each = _LayerSettings(
        first=np.arange(arch.layers) == 0,
        reach=np.where(is_local, arch.reach, arch.positions),
        rates=rates.astype(np.float32),
    )
    x = _modern_norm(arch, "embedding_norm")(x).reshape(-1, arch.dim)
    x, _ = module.stacked(_ModernLayer, (0, nn.broadcast, nn.broadcast))(x, each, places, bias)
    return _modern_norm(arch, "final_norm")(x)
