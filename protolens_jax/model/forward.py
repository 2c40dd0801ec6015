"""The pure functions that run any network."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from protolens_jax.model.base import BaseNetwork, Embedded, Output
from protolens_jax.runtime.tensors import Params


def init(network: BaseNetwork, key: Array, inputs: Any, counts: Int[Array, " B"]) -> Params:
    """Random parameters for `network`.

    Args:
        network: The model's shape.
        key: A JAX random key.
        inputs: An example batch: window embeddings, [B, T, D], or the inputs of `network.encoder`.
        counts: The windows in each text, [B].

    Returns:
        A dict of arrays, with `prototypes` [K, D] and `head` among them.
    """
    return dict(network.init(key, inputs, counts)["params"])


def apply_with_inner(
    network: BaseNetwork, params: Params, inputs: Any, counts: Int[Array, " B"], *, key: Array | None = None
) -> tuple[Output, dict[str, Array]]:
    """Run `apply`, and also give what it found for each window.

    `shares`, [B, T, K], add up over the windows to the scores. A `PaperNetwork` gives `extents` too.
    """
    rngs = None if key is None else {"dropout": key}
    # Accelerators otherwise round float32 products to fewer bits, and the sum would not be exact.
    with jax.default_matmul_precision("float32"):
        output, sown = network.apply(
            {"params": params}, inputs, counts, training=key is not None, rngs=rngs, mutable="inner"
        )
    return output, {name: values[0] for name, values in sown.get("inner", {}).items()}


def apply(
    network: BaseNetwork, params: Params, inputs: Any, counts: Int[Array, " B"], *, key: Array | None = None
) -> Output:
    """The forward pass.

    Args:
        network: The model's shape. It is static under `jit`.
        params: From `init`, or a fitted model's `params_`.
        inputs: Window embeddings, [B, T, D], or the inputs of `network.encoder`.
        counts: The windows in each text, [B]. The rest of a row is padding, and changes nothing.
        key: Turns on dropout, noise and the soft choice of the nearest prototype, as in training.

    Returns:
        The logits, [B, C], and the steps that led to them.
    """
    return apply_with_inner(network, params, inputs, counts, key=key)[0]


def embed(network: BaseNetwork, params: Params, inputs: Any) -> Float[Array, "B T D"]:
    """The windows as `apply` compares them with the prototypes.

    Args:
        network: The model's shape.
        params: Its parameters.
        inputs: As for `apply`.

    Returns:
        Unit vectors, [B, T, D]. Those at padded places mean nothing.
    """
    if isinstance(inputs, Embedded):
        return inputs.vectors
    with jax.default_matmul_precision("float32"):
        windows: Any = network.apply({"params": params}, inputs, method="embed")
    return windows


def without_encoder(network: BaseNetwork, **changes: Any) -> BaseNetwork:
    """The same network on embeddings, with these `changes` to its config."""
    return network.clone(encoder=None, config=dataclasses.replace(network.config, **changes))


jitted_embed = jax.jit(embed, static_argnums=0)
_jitted_init = jax.jit(init, static_argnums=0)


def _one_window(network: BaseNetwork) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and counts of the smallest batch."""
    return np.zeros((1, 1, network.dim), np.float32), np.ones(1, np.int32)


def random_params(network: BaseNetwork, seed: int) -> Params:
    """Draw parameters for all but the encoder, which has its own."""
    params = _jitted_init(without_encoder(network), jax.random.key(seed), *_one_window(network))
    return jax.device_get(params)


def param_shapes(network: BaseNetwork) -> Params:
    """The shapes of what `random_params` would draw."""
    return _jitted_init.eval_shape(without_encoder(network), jax.random.key(0), *_one_window(network))
