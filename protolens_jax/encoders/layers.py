"""What the layers of every transformer are made of: dense layers in mixed precision, and attention within rows."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from protolens_jax.encoders.products import DENSE, product

INIT = nn.initializers.normal(0.02)
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_new": jax.nn.gelu,
    "relu": jax.nn.relu,
}


class MixedDense(nn.Module):
    """Multiplies in `dtype` and adds up in float32. Parameters `down` and `up`, if given, are a low-rank adapter."""

    features: int
    dtype: str
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", INIT, (x.shape[-1], self.features))
        y = product(DENSE, x, kernel, self.dtype)
        if self.has_variable("params", "down"):
            low = product(DENSE, x, self.get_variable("params", "down"), self.dtype)
            y += product(DENSE, low, self.get_variable("params", "up"), self.dtype)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,))
        return y


def attend(query: Array, key: Array, value: Array, bias: Float[Array, "B P H L L"], dtype: str) -> Array:
    """Attention within each row. The first three arguments and the result are [B, N, H, D]."""
    lines, tokens, heads, width = query.shape
    _, rows, *_, length = bias.shape

    def in_rows(x: Array) -> Array:
        padded = jnp.pad(x, ((0, 0), (0, rows * length - tokens), (0, 0), (0, 0)))
        return padded.reshape(-1, length, heads, width)

    scores = product("nqhd,nkhd->nhqk", in_rows(query), in_rows(key), dtype) * width**-0.5
    attention = jax.nn.softmax(scores + bias.reshape(-1, *bias.shape[2:]))
    mixed = product("nhqk,nkhd->nqhd", attention, in_rows(value), dtype)
    return mixed.reshape(lines, -1, heads, width)[:, :tokens]
