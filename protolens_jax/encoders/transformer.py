"""A transformer on packed windows. `Architecture` has BERT's layers, which most families share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.packing import PAD, Packed
from protolens_jax.encoders.products import DENSE, product

INIT = nn.initializers.normal(0.02)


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

    def states(
        self,
        module: "Transformer",
        x: Float[Array, "B N D"],
        places: Int[Array, "B N"],
        bias: Float[Array, "B P 1 L L"],
    ) -> Float[Array, "B*N D"]:
        """The layers, from the tokens' vectors and their places in their windows. It runs inside `module`."""
        positions = module.param("positions", INIT, (self.positions, self.dim))
        x += jnp.take(positions, self.position_offset + places, axis=0, mode="clip")
        x = nn.LayerNorm(epsilon=self.epsilon, use_fast_variance=False, name="embedding_norm")(x)
        if self.relative_buckets:
            table = module.param("relative_bias", INIT, (self.relative_buckets, self.heads))
            bias += table[relative_position_buckets(bias.shape[-1], self.relative_buckets)].transpose(2, 0, 1)
        return module.stacked(_Layer, nn.broadcast)(x.reshape(-1, self.dim), bias)[0]


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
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


class _Layer(nn.Module):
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


def _gathered_back(x: Float[Array, "B N D"], windows: Int[Array, "B N"], length: int, join: Any) -> Array:
    """For each token, `join` over it and the rest of its window, which has at most `length` tokens.

    The order of the sums is fixed. `segment_sum` adds in any order on a GPU, so its last bit changes from run to run.
    """
    for step in (1 << power for power in range((length - 1).bit_length())):
        same = jnp.pad(windows[:, step:] == windows[:, :-step], ((0, 0), (0, step)))
        x = jnp.where(same[..., None], join(x, jnp.pad(x[:, step:], ((0, 0), (0, step), (0, 0)))), x)
    return x


def _pool(states: Float[Array, "B N D"], inputs: Packed, shares: Float[Array, "B N 1"], pooling: str) -> Array:
    """One vector for each window, [B, T, D], from the states of its tokens."""
    windows = inputs.windows.reshape(len(states), -1)[:, : states.shape[1]]

    def of_windows(x: Array, join: Any = None) -> Array:
        x = _gathered_back(x, windows, inputs.windows.shape[-1], join) if join else x
        return jnp.where(inputs.slots[..., None] == PAD, 0.0, jax.vmap(lambda line, at: line[at])(x, inputs.slots))

    if pooling == "mean":
        return of_windows(states * shares, jnp.add) / jnp.maximum(of_windows(shares, jnp.add), 1.0)
    return of_windows(states, jnp.maximum if pooling == "max" else None)


class Transformer(nn.Module):
    """One pooled embedding for each window. A token attends to its own window alone.

    `emphasis`, above 0 and up to 1, scales each token's part in the attention and in a mean.
    """

    architecture: Architecture
    dtype: str = "float32"
    rematerialise: bool = False

    @nn.nowrap
    def stacked(self, layer: Any, in_axes: Any) -> Any:
        """All layers as one module, whose parameters have the layers as their first axis."""
        stack = nn.scan(
            nn.remat(layer, prevent_cse=False) if self.rematerialise else layer,
            variable_axes={"params": 0}, split_rngs={"params": True}, in_axes=in_axes, length=self.architecture.layers,
        )  # fmt: skip
        return stack(self.architecture, self.dtype, name="layers")

    @nn.compact
    def token_states(self, inputs: Packed, emphasis: Float[Array, "B N"] | None = None) -> Float[Array, "B N D"]:
        arch, (lines, tokens), windows = self.architecture, inputs.tokens.shape, inputs.windows
        in_row = jnp.arange(windows.shape[-1])
        places = in_row - jax.lax.cummax(in_row * (jnp.diff(windows, prepend=PAD) != 0), axis=2)
        x = jnp.asarray(self.param("tokens", INIT, (arch.vocabulary, arch.dim)))[inputs.tokens]
        bias = jnp.where(windows[:, :, None, :, None] == windows[:, :, None, None, :], 0.0, -1e9)
        if emphasis is not None:
            bias += jnp.log(emphasis).reshape(windows.shape)[:, :, None, None]
        return arch.states(self, x, places.reshape(lines, -1)[:, :tokens], bias).reshape(x.shape)

    def __call__(
        self, inputs: Packed, *, training: bool = False, emphasis: Float[Array, "B N"] | None = None
    ) -> Float[Array, "B T D"]:
        shares = jnp.ones(inputs.tokens.shape) if emphasis is None else emphasis
        pooled = _pool(self.token_states(inputs, emphasis), inputs, shares[..., None], self.architecture.pooling)
        if self.architecture.normalize:
            pooled *= jax.lax.rsqrt(jnp.square(pooled).sum(axis=-1, keepdims=True) + 1e-12)
        return pooled
