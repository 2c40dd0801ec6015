"""Split a transformer, so that its top layers can be trained on the states that the frozen ones below give."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.encoders.bert import BertLayer
from protolens_jax.encoders.engines import engine_of
from protolens_jax.model.similarity import unit
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tensors import Params
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.runtime.transformer import Architecture

_STRINGS_AT_ONCE = 2000
"""The states of this many strings are in float32 at a time."""


def can_be_split(source: Pretrained) -> bool:
    """Say whether it has BERT's own layers, and gives the mean of its tokens' states."""
    architecture = source.architecture
    return architecture.has_graph and not architecture.relative_buckets and architecture.pooling == "mean"


def _take_layers(source: Pretrained, which: slice | int) -> Any:
    return jax.tree.map(lambda x: x[which], source.params["layers"])


def lower_layers(source: Pretrained, count: int) -> Pretrained:
    """Give the transformer without its top `count` layers."""
    architecture = dataclasses.replace(source.architecture, layers=source.architecture.layers - count)
    params = source.params | {"layers": _take_layers(source, slice(-count))}
    return dataclasses.replace(source, architecture=architecture, params=params)


def top_layers(source: Pretrained, count: int) -> list[Params]:
    return [_take_layers(source, at) for at in range(-count, 0)]


def with_top_layers(source: Pretrained, layers: Sequence[Params]) -> Pretrained:
    """Put `layers` in place of the top ones. They are rounded to half precision, so a saved model is no larger."""

    def replace_top(old: np.ndarray, *new: np.ndarray) -> np.ndarray:
        return np.concatenate([old[: -len(new)], np.stack(new).astype(np.float16)])

    stacked = jax.tree.map(replace_top, source.params["layers"], *layers)
    return dataclasses.replace(source, params=source.params | {"layers": stacked})


def entering_states(lower: Pretrained, tokens: Tokens, longest: int) -> list[np.ndarray]:
    """Work out the states of each string's first `longest` tokens, as they leave the `lower` layers."""
    engine = engine_of(lower)
    states = []
    for strings in np.array_split(np.arange(len(tokens.sizes)), len(tokens.sizes) // _STRINGS_AT_ONCE + 1):
        states += [own[:longest].astype(np.float16) for own in engine.token_states(tokens.take(strings))]
    return states


def run_top_layers(
    architecture: Architecture,
    dtype: str,
    layers: Sequence[Params],
    states: Float[Array, "lines L D"],
    owners: Int[Array, "lines L"],
    count: int,
) -> Float[Array, "count D"]:
    """Give the unit embeddings of `count` strings, whose tokens' `states` are packed in lines.

    `owners` has each token's string. That of padding is `count` or more.
    """
    bias = jnp.where(owners[:, None, None, :, None] == owners[:, None, None, None, :], 0.0, -1e9)
    x: Any = states.astype("float32").reshape(-1, architecture.dim)
    for layer in layers:
        x, _ = BertLayer(architecture, dtype).apply({"params": layer}, x, bias)
    return unit(jax.nn.one_hot(owners.ravel(), count).T @ x)
