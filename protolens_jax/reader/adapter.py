"""A low-rank adapter: how it starts, how it is stored, and how it joins an encoder."""

import dataclasses

import numpy as np

from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.quantise import quantise
from protolens_jax.runtime.tensors import Params

_ADAPTED = ("query", "key", "value", "output", "expand", "contract")


def draw_adapter(layers: Params, rank: int, rng: np.random.Generator) -> Params:
    """Draw the factors for one layer, or for a stack of them. Their products are zero, so they change nothing yet."""
    adapter = {}
    for name in _ADAPTED:
        *stack, n_inputs, n_outputs = layers[name]["kernel"].shape
        down = rng.normal(0, n_inputs**-0.5, (*stack, n_inputs, rank))
        adapter[name] = {"down": down.astype(np.float32), "up": np.zeros((*stack, rank, n_outputs), np.float32)}
    return adapter


def merge_layers(layers: Params, adapter: Params) -> Params:
    """Add each low-rank product to its matrix, so that the adapter costs nothing to run."""
    merged = dict(layers)
    for name, factors in adapter.items():
        change = factors["down"].astype(np.float32) @ factors["up"].astype(np.float32)
        merged[name] = layers[name] | {"kernel": layers[name]["kernel"] + change}
    return merged


def merge_adapter(encoder: Pretrained, adapter: Params) -> Pretrained:
    layers = merge_layers(encoder.params["layers"], adapter)
    return dataclasses.replace(encoder, params=encoder.params | {"layers": layers})


def mix_adapter(adapter: Params, mixing: Params) -> Params:
    """Put a matrix of `mixing`, [layers, rank, rank], between the two factors of each product."""
    return {name: factors | {"up": mixing[name] @ factors["up"]} for name, factors in adapter.items()}


def _quantise_factor(factor: np.ndarray, axis: int) -> Params:
    multiples, steps = quantise(factor.astype(np.float32), axis)
    return {"multiples": multiples, "steps": np.expand_dims(steps, axis)}


def quantise_adapter(adapter: Params) -> Params:
    """Store a byte for each number, which leaves room for twice the rank. Each vector of a factor has its own step."""
    return {
        name: {"down": _quantise_factor(factors["down"], axis=1), "up": _quantise_factor(factors["up"], axis=2)}
        for name, factors in adapter.items()
    }


def dequantise_adapter(stored: Params) -> Params:
    return {
        name: {side: factor["multiples"] * factor["steps"] for side, factor in factors.items()}
        for name, factors in stored.items()
    }
