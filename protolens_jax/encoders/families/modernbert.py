"""ModernBERT: rotary positions, a norm before each block, a gated MLP, no biases, and mostly local attention."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.families.checkpoint import Checkpoint, require, sizes
from protolens_jax.encoders.transformer import ACTIVATIONS, Architecture, MixedDense, Transformer, attend


@dataclasses.dataclass(frozen=True)
class ModernArchitecture(Architecture):
    """`local` says which layers see no further than `reach` tokens each way. Each type has its own rotary base."""

    local: tuple[bool, ...] = ()
    reach: int = 64
    global_theta: float = 160_000.0
    local_theta: float = 10_000.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "local", tuple(self.local))  # JSON gives a list, which cannot be hashed.

    @property
    def flops_per_token(self) -> int:
        return 2 * self.layers * self.dim * (4 * self.dim + 3 * self.hidden)

    def states(self, module: Transformer, x: Array, places: Array, bias: Array) -> Array:
        local = np.array(self.local)
        half = self.dim // self.heads // 2
        rates = np.where(local, self.local_theta, self.global_theta)[:, None] ** (-np.arange(half) / half)
        each = _LayerSettings(
            np.arange(self.layers) == 0, np.where(local, self.reach, self.positions), rates.astype("f4")
        )
        x = _norm(self, "embedding_norm")(x).reshape(-1, self.dim)
        x, _ = module.stacked(_Layer, (0, nn.broadcast, nn.broadcast))(x, each, places, bias)
        return _norm(self, "final_norm")(x)


class _LayerSettings(NamedTuple):
    first: Any
    reach: Any
    rates: Any


def _norm(architecture: Architecture, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=architecture.epsilon, use_bias=False, use_fast_variance=False, name=name)


def _rotated(x: Float[Array, "B N H D"], angles: Float[Array, "B N 1 D/2"]) -> Float[Array, "B N H D"]:
    (low, high), cos, sin = jnp.split(x, 2, axis=-1), jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


class _Layer(nn.Module):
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


def architecture(config: Any) -> Architecture:
    require(config, norm_bias=False, attention_bias=False, mlp_bias=False)
    rotary = config.rope_parameters
    if scaled := {settings["rope_type"] for settings in rotary.values()} - {"default"}:
        raise ValueError(f"its rotary scaling, {scaled.pop()}, is not supported")
    return ModernArchitecture(
        **sizes(config, config.hidden_activation),
        hidden=config.intermediate_size,
        epsilon=config.norm_eps,
        local=tuple(kind == "sliding_attention" for kind in config.layer_types),
        reach=config.local_attention // 2,
        global_theta=rotary["full_attention"]["rope_theta"],
        local_theta=rotary["sliding_attention"]["rope_theta"],
    )


def convert(tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
    checkpoint = Checkpoint(tensors, "model.", layers)
    kernels = {"project": "attn.Wqkv", "output": "attn.Wo", "expand": "mlp.Wi", "contract": "mlp.Wo"}
    stack = {ours: {"kernel": checkpoint.stacked(f"layers.{{}}.{theirs}.weight")} for ours, theirs in kernels.items()}
    scale = checkpoint["embeddings.norm.weight"]
    norms = [np.ones_like(scale), *(checkpoint[f"layers.{layer}.attn_norm.weight"] for layer in range(1, layers))]
    stack["attention_norm"] = {"scale": np.stack(norms)}
    stack["mlp_norm"] = {"scale": checkpoint.stacked("layers.{}.mlp_norm.weight")}
    return {
        "tokens": checkpoint["embeddings.tok_embeddings.weight"],
        "embedding_norm": {"scale": scale},
        "layers": stack,
        "final_norm": {"scale": checkpoint["final_norm.weight"]},
    }
