"""A transformer on packed windows. `Architecture` has BERT's layers, which most families share."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

PAD = -1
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
        self, module: "Transformer", x: Float[Array, "N L D"], places: Int[Array, "N L"], bias: Float[Array, "N 1 L L"]
    ) -> Float[Array, "N*L D"]:
        """The layers, from the tokens' vectors and their places in their windows. It runs inside `module`."""
        positions = module.param("positions", INIT, (self.positions, self.dim))
        x += jnp.take(positions, self.position_offset + places, axis=0, mode="clip")
        x = nn.LayerNorm(epsilon=self.epsilon, use_fast_variance=False, name="embedding_norm")(x)
        if self.relative_buckets:
            table = module.param("relative_bias", INIT, (self.relative_buckets, self.heads))
            bias += table[relative_position_buckets(x.shape[1], self.relative_buckets)].transpose(2, 0, 1)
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
        product = jnp.dot(x.astype(self.dtype), kernel.astype(self.dtype), preferred_element_type=jnp.float32)
        return product + self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else product


def attend(query: Array, key: Array, value: Array, bias: Float[Array, "N H L L"]) -> Float[Array, "N L H D"]:
    attention = jax.nn.softmax(jnp.einsum("nqhd,nkhd->nhqk", query, key) * query.shape[-1] ** -0.5 + bias)
    return jnp.einsum("nhqk,nkhd->nqhd", attention, value)


class _Layer(nn.Module):
    architecture: Architecture
    dtype: str

    @nn.compact
    def __call__(self, x: Float[Array, "N*L D"], bias: Float[Array, "N H L L"]) -> tuple[Array, None]:
        arch = self.architecture
        dense = functools.partial(MixedDense, dtype=self.dtype)
        norm = functools.partial(nn.LayerNorm, epsilon=arch.epsilon, use_fast_variance=False)
        heads = (bias.shape[0], bias.shape[-1], arch.heads, arch.dim // arch.heads)
        query, key, value = (dense(arch.dim, name=name)(x).reshape(heads) for name in ("query", "key", "value"))
        mixed = attend(query, key, value, bias).reshape(x.shape)
        x = norm(name="attention_norm")(x + dense(arch.dim, name="output")(mixed))
        hidden = ACTIVATIONS[arch.activation](dense(arch.hidden, name="expand")(x))
        return norm(name="final_norm")(x + dense(arch.dim, name="contract")(hidden)), None


def _pool(
    states: Float[Array, "L D"], windows: Int[Array, " L"], shares: Float[Array, "L 1"], count: int, pooling: str
) -> Float[Array, "T D"]:
    """One vector for each of `count` windows, from the states of its tokens. `windows` is PAD on padding."""
    sizes = jax.ops.segment_sum(shares, windows, count)
    if pooling == "max":
        return jnp.where(sizes > 0, jax.ops.segment_max(states, windows, count), 0.0)
    if pooling == "cls":
        return jax.ops.segment_sum(states * _starts(windows)[:, None], windows, count)
    return jax.ops.segment_sum(states * shares, windows, count) / jnp.maximum(sizes, 1.0)


def _starts(windows: Int[Array, "*B L"]) -> Bool[Array, "*B L"]:
    return jnp.diff(windows, prepend=PAD) != 0


class Packed(NamedTuple):
    """Each text's windows laid end to end in P rows of L tokens. No window crosses from one row to the next."""

    tokens: Int[Array, "B P L"]
    windows: Int[Array, "B P L"]
    """The number of the window that each token belongs to, or PAD."""
    slots: Int[Array, "B T"]
    """Only its shape is read: it gives the number of windows to return."""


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
    def __call__(
        self, inputs: Packed, *, training: bool = False, emphasis: Float[Array, "B P L"] | None = None
    ) -> Float[Array, "B T D"]:
        arch, (texts, _, length) = self.architecture, inputs.tokens.shape
        tokens, windows = inputs.tokens.reshape(-1, length), inputs.windows.reshape(-1, length)
        places = jnp.arange(length) - jax.lax.cummax(jnp.arange(length) * _starts(windows), axis=1)
        x = jnp.asarray(self.param("tokens", INIT, (arch.vocabulary, arch.dim)))[tokens]
        bias = jnp.where(windows[:, None, :, None] == windows[:, None, None, :], 0.0, -1e9)
        if emphasis is not None:
            bias += jnp.log(emphasis).reshape(-1, 1, 1, length)
        states = arch.states(self, x, places, bias)
        pool = functools.partial(_pool, count=inputs.slots.shape[1], pooling=arch.pooling)
        shares = (jnp.ones(tokens.shape) if emphasis is None else emphasis).reshape(texts, -1, 1)
        pooled = jax.vmap(pool)(states.reshape(texts, -1, arch.dim), windows.reshape(texts, -1), shares)
        if arch.normalize:
            pooled *= jax.lax.rsqrt(jnp.square(pooled).sum(axis=-1, keepdims=True) + 1e-12)
        return pooled


def pack(texts: Sequence[Sequence[Sequence[int]]], shape: tuple[int, ...]) -> Any:
    """`Packed` host arrays from each text's windows of tokens. `shape` is B, T, P * L and L."""
    rows, count, capacity, length = shape
    tokens, windows = np.zeros((rows, capacity), np.int32), np.full((rows, capacity), PAD, np.int32)
    for row, text in enumerate(texts):
        for number, (ids, start) in enumerate(zip(text, pack_starts(text, length), strict=True)):
            tokens[row, start : start + len(ids)] = ids
            windows[row, start : start + len(ids)] = number
    parts: Any = (tokens.reshape(rows, -1, length), windows.reshape(rows, -1, length), np.zeros((rows, count), np.int8))
    return Packed(*parts)


def pack_starts(text: Sequence[Sequence[int]], length: int) -> list[int]:
    """Where each window starts when one that does not fit in a row of `length` goes to the next."""
    starts, end = [], 0
    for ids in text:
        starts.append(end if end % length + len(ids) <= length else end + -end % length)
        end = starts[-1] + len(ids)
    return starts
