"""BERT's layers, which most families share."""

import functools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.layers import ACTIVATIONS, INIT, MixedDense, attend
from protolens_jax.runtime.transformer import Architecture, relative_position_buckets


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
    """Run BERT's layers on the tokens' vectors and their places. It is called inside the `Transformer` `module`."""
    arch = module.architecture
    positions = module.param("positions", INIT, (arch.positions, arch.dim))
    x += jnp.take(positions, arch.position_offset + places, axis=0, mode="clip")
    x = nn.LayerNorm(epsilon=arch.epsilon, use_fast_variance=False, name="embedding_norm")(x)
    if arch.relative_buckets:
        table = module.param("relative_bias", INIT, (arch.relative_buckets, arch.heads))
        bias += table[relative_position_buckets(bias.shape[-1], arch.relative_buckets)].transpose(2, 0, 1)
    x, _ = module.stacked(BertLayer, nn.broadcast)(x.reshape(-1, arch.dim), bias)
    return x
