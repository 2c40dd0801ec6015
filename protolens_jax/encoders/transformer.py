"""A transformer in Flax, on packed windows."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.bert import bert_states
from protolens_jax.encoders.layers import INIT
from protolens_jax.encoders.modernbert import modernbert_states
from protolens_jax.encoders.packing import PAD, Packed
from protolens_jax.encoders.precision import lacks_bfloat16
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.transformer import Architecture

LAYOUTS = {"bert": bert_states, "modernbert": modernbert_states}


def _join_within_windows(x: Float[Array, "B N D"], windows: Int[Array, "B N"], length: int, join: Any) -> Array:
    """For each token, `join` over it and the rest of its window, which has at most `length` tokens.

    The order of the sums is fixed. `segment_sum` adds in any order on a GPU, so its last bit changes from run to run.
    """
    for power in range((length - 1).bit_length()):
        step = 1 << power
        in_same_window = jnp.pad(windows[:, step:] == windows[:, :-step], ((0, 0), (0, step)))
        ahead = jnp.pad(x[:, step:], ((0, 0), (0, step), (0, 0)))
        x = jnp.where(in_same_window[..., None], join(x, ahead), x)
    return x


def _pool(states: Float[Array, "B N D"], inputs: Packed, shares: Float[Array, "B N 1"], pooling: str) -> Array:
    """One vector for each window, [B, T, D], from the states of its tokens."""
    windows = inputs.windows.reshape(len(states), -1)[:, : states.shape[1]]

    def of_windows(x: Array, join: Any = None) -> Array:
        if join:
            x = _join_within_windows(x, windows, inputs.windows.shape[-1], join)
        at_first_tokens = jax.vmap(lambda line, slots: line[slots])(x, inputs.slots)
        return jnp.where(inputs.slots[..., None] == PAD, 0.0, at_first_tokens)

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
            check_constancy_invariants=False,  # Nothing is broadcast out, and the check would trace the layer twice.
        )  # fmt: skip
        return stack(self.architecture, self.dtype, name="layers")

    @nn.compact
    def token_states(self, inputs: Packed, emphasis: Float[Array, "B N"] | None = None) -> Float[Array, "B N D"]:
        arch = self.architecture
        lines, tokens = inputs.tokens.shape
        windows = inputs.windows
        x = jnp.asarray(self.param("tokens", INIT, (arch.vocabulary, arch.dim)))[inputs.tokens]

        # A token's place counts from the start of its own window.
        in_row = jnp.arange(windows.shape[-1])
        opens_a_window = jnp.diff(windows, prepend=PAD) != 0
        places = in_row - jax.lax.cummax(in_row * opens_a_window, axis=2)
        places = places.reshape(lines, -1)[:, :tokens]

        in_same_window = windows[:, :, None, :, None] == windows[:, :, None, None, :]
        bias = jnp.where(in_same_window, 0.0, -1e9)
        if emphasis is not None:
            bias += jnp.log(emphasis).reshape(windows.shape)[:, :, None, None]
        return LAYOUTS[arch.layout](self, x, places, bias).reshape(x.shape)

    def __call__(
        self, inputs: Packed, *, training: bool = False, emphasis: Float[Array, "B N"] | None = None
    ) -> Float[Array, "B T D"]:
        shares = jnp.ones(inputs.tokens.shape) if emphasis is None else emphasis
        pooled = _pool(self.token_states(inputs, emphasis), inputs, shares[..., None], self.architecture.pooling)
        if self.architecture.normalize:
            pooled *= jax.lax.rsqrt(jnp.square(pooled).sum(axis=-1, keepdims=True) + 1e-12)
        return pooled


def module_of(pretrained: Pretrained) -> Transformer:
    """Give the Flax module that runs an encoder. JAX has no int8 form, so that runs in float32."""
    halved = pretrained.dtype == "bfloat16" and not lacks_bfloat16()
    return Transformer(pretrained.architecture, "bfloat16" if halved else "float32")
