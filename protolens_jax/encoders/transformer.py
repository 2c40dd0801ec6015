"""A transformer in Flax, on packed windows."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.precision import lacks_bfloat16
from protolens_jax.encoders.preprocessing import PAD, Packed
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.transformer import Architecture, relative_position_buckets

# Matrix products that multiply in a chosen type and add up in float32, in the backward pass too.

DENSE = "ni,io->no"
"""The only product that XLA runs in bfloat16 on every CPU."""


def product(equation: str, a: Array, b: Array, dtype: str) -> Array:
    """Compute `jnp.einsum` with products in `dtype` and sums in float32, in the backward pass too.

    Every axis must belong to at least two of the three arrays.
    """
    return jnp.einsum(equation, a, b) if dtype == "float32" else _narrow(equation, dtype, a, b)


def _multiplied(equation: str, dtype: str, a: Array, b: Array) -> Array:
    def multiplied(chosen: str, a: Array, b: Array) -> Array:
        a, b = a.astype(chosen), b.astype(chosen)
        return jnp.einsum(equation, a, b, precision="default", preferred_element_type=jnp.float32)

    on_a_cpu = functools.partial(multiplied, dtype if equation == DENSE else "float32")
    found: Array = jax.lax.platform_dependent(a, b, cpu=on_a_cpu, default=functools.partial(multiplied, dtype))
    return found


# JAX's own rule would multiply the float32 cotangent as it is, and so miss the tensor cores.
_narrow = jax.custom_vjp(_multiplied, nondiff_argnums=(0, 1))


def _forward(equation: str, dtype: str, a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
    return _multiplied(equation, dtype, a, b), (a.astype(dtype), b.astype(dtype))


def _backward(equation: str, dtype: str, factors: Any, cotangent: Array) -> tuple[Array, Array]:
    (a, b), (left, right, result) = factors, equation.replace("->", ",").split(",")
    with_cotangent = functools.partial(_multiplied, dtype=dtype, a=cotangent)
    return with_cotangent(f"{result},{right}->{left}", b=b), with_cotangent(f"{result},{left}->{right}", b=a)


_narrow.defvjp(_forward, _backward)


# The layers of a transformer: BERT's, which most families share, and ModernBERT's.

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
        return y + self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else y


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
    """Run BERT's layers on the tokens' vectors and their places. It is called inside the `Transformer` `module`."""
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


def _modern_norm(architecture: Architecture, name: str) -> nn.LayerNorm:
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
            settings.first, x, _modern_norm(arch, "attention_norm")(x)
        )  # The embedding's norm serves the first.
        parts = dense(3 * arch.dim, name="project")(normed).reshape(*places.shape, 3, arch.heads, -1)
        query, key, value = jnp.unstack(parts, axis=2)
        angles = places[..., None, None] * settings.rates
        in_row = jnp.arange(bias.shape[-1])
        bias = jnp.where(jnp.abs(in_row[:, None] - in_row) > settings.reach, -1e9, bias)
        mixed = attend(_rotated(query, angles), _rotated(key, angles), value, bias, self.dtype)
        x += dense(arch.dim, name="output")(mixed.reshape(x.shape))
        hidden, gate = jnp.split(dense(2 * arch.hidden, name="expand")(_modern_norm(arch, "mlp_norm")(x)), 2, axis=-1)
        return x + dense(arch.dim, name="contract")(ACTIVATIONS[arch.activation](hidden) * gate), None


def modernbert_states(module: Any, x: Array, places: Array, bias: Array) -> Array:
    arch = module.architecture
    local, half = np.array(arch.local), arch.dim // arch.heads // 2
    rates = np.where(local, arch.local_theta, arch.global_theta)[:, None] ** (-np.arange(half) / half)
    each = _LayerSettings(np.arange(arch.layers) == 0, np.where(local, arch.reach, arch.positions), rates.astype("f4"))
    x = _modern_norm(arch, "embedding_norm")(x).reshape(-1, arch.dim)
    x, _ = module.stacked(_ModernLayer, (0, nn.broadcast, nn.broadcast))(x, each, places, bias)
    return _modern_norm(arch, "final_norm")(x)


LAYOUTS = {"bert": bert_states, "modernbert": modernbert_states}


# A transformer on packed windows.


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

    `emphasis`, above 0 and up to 1, scales each token's part in the attention and in a mean. `unrolled` layers take
    longer to compile, and train half as fast again on a CPU.
    """

    architecture: Architecture
    dtype: str = "float32"
    rematerialise: bool = False
    unrolled: bool = False

    @nn.nowrap
    def stacked(self, layer: Any, in_axes: Any) -> Any:
        """All layers as one module, whose parameters have the layers as their first axis."""
        stack = nn.scan(
            nn.remat(layer, prevent_cse=False) if self.rematerialise else layer,
            variable_axes={"params": 0}, split_rngs={"params": True}, in_axes=in_axes, length=self.architecture.layers,
            unroll=self.architecture.layers if self.unrolled else 1,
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
        return LAYOUTS[arch.layout](self, x, places.reshape(lines, -1)[:, :tokens], bias).reshape(x.shape)

    def __call__(
        self, inputs: Packed, *, training: bool = False, emphasis: Float[Array, "B N"] | None = None
    ) -> Float[Array, "B T D"]:
        shares = jnp.ones(inputs.tokens.shape) if emphasis is None else emphasis
        pooled = _pool(self.token_states(inputs, emphasis), inputs, shares[..., None], self.architecture.pooling)
        if self.architecture.normalize:
            pooled *= jax.lax.rsqrt(jnp.square(pooled).sum(axis=-1, keepdims=True) + 1e-12)
        return pooled


def module_of(pretrained: Pretrained) -> Transformer:
    """JAX has no int8 form."""
    halved = pretrained.dtype == "bfloat16" and not lacks_bfloat16()
    return Transformer(pretrained.architecture, "bfloat16" if halved else "float32")
