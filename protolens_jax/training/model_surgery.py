"""What an edit or an update needs of a finished model's network."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax.encoders.base import pretrained_of
from protolens_jax.encoders.building import encoder_of
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.networks import network_of
from protolens_jax.inference.scorers import phrase_shape
from protolens_jax.model.forward import jitted_embed, param_shapes, without_encoder
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.tensors import Params


def resize_params(model: Model, places: Sequence[int], added: int, n_classes: int) -> Params:
    """Keep the parameters of the prototypes at `places`, and make room for `added` more, under a blank head.

    In any array with an axis for the prototypes, a new one starts at the mean. That covers a subclass's own.
    """
    network, _ = network_of(model, encoder_of(model))

    def shapes_with(n_prototypes: int) -> Any:
        shapes = param_shapes(without_encoder(network, n_prototypes=n_prototypes))
        # A model keeps the constants that it was stored with, which need not be today's.
        return {name: shape for name, shape in shapes.items() if name != "constants"}

    def resized(array: np.ndarray, two: Any, three: Any) -> np.ndarray:
        for axis in np.flatnonzero(np.not_equal(two.shape, three.shape)).tolist():
            new = np.repeat(array.mean(axis=axis, keepdims=True), added, axis)
            array = np.concatenate([np.take(array, places, axis), new], axis)
        return array

    # An axis is the prototypes' if its length differs between networks that have two and three.
    two = shapes_with(2)
    three = shapes_with(3)

    params: Params = jax.tree.map(resized, {name: model.params[name] for name in two}, two, three)
    zeros = np.zeros((len(places) + added, n_classes), np.float32)
    blank_head = Linear(kernel=zeros, bias=zeros[0], mean_score=zeros[:, 0])
    return model.params | params | blank_head.as_params()


def encode_phrases(model: Model, phrases: Sequence[str]) -> np.ndarray:
    """Each phrase's unit vector as the encoder gives it. This outlasts training the adapter."""
    pretrained = pretrained_of(model)
    encoder = encoder_of(model) if pretrained is None else VectorEncoder(model.cutter, pretrained)
    rows = encoder.read_phrases(phrases)
    inputs = rows.take(np.arange(len(phrases)), phrase_shape(rows, len(phrases)))
    if encoder.module is not None:
        inputs = encoder.module.apply({"params": encoder.params}, inputs, training=False)
    return normalised(np.asarray(jax.tree.leaves(inputs)[0], np.float32)[:, 0])


def place_vectors(model: Model, vectors: np.ndarray) -> np.ndarray:
    """Vectors from `encode_phrases`, in the prototypes' space."""
    network, _ = network_of(model, encoder_of(model))
    placed = jitted_embed(without_encoder(network), model.params, vectors[:, None])
    return np.asarray(placed)[:, 0]
