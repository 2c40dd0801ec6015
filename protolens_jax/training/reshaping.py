"""What an edit or an update needs of a finished model's network."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax.encoders.base import pretrained_of
from protolens_jax.encoders.building import encoder_of
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.model.network import embed, init, without_encoder
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.space import normalised
from protolens_jax.runtime.tensors import Params
from protolens_jax.scoring import network_of, phrase_shape


def resized_params(model: Model, places: Sequence[int], added: int, n_classes: int) -> Params:
    """`model.params` for the prototypes at `places`, then `added` more, under a blank head.

    In any array with an axis for the prototypes, a new one starts at the mean. That covers a subclass's own.
    """
    network = network_of(model, encoder_of(model))[0]

    def shapes(k: int) -> Any:
        example = np.zeros((1, 1, network.dim), np.float32), np.ones(1, np.int32)
        return jax.eval_shape(
            functools.partial(init, without_encoder(network, n_prototypes=k)), jax.random.key(0), *example
        )

    def resized(array: np.ndarray, two: Any, three: Any) -> np.ndarray:
        for axis in np.flatnonzero(np.not_equal(two.shape, three.shape)).tolist():
            new = np.repeat(array.mean(axis=axis, keepdims=True), added, axis)
            array = np.concatenate([np.take(array, places, axis), new], axis)
        return array

    zeros = np.zeros((len(places) + added, n_classes), np.float32)
    params: Params = jax.tree.map(resized, model.params, shapes(2), shapes(3))
    return params | Linear(zeros, zeros[0], zeros[:, 0]).as_params()


def encoded(model: Model, phrases: Sequence[str]) -> np.ndarray:
    """Each phrase's unit vector as the encoder gives it. This outlasts training the adapter."""
    pretrained = pretrained_of(model)
    encoder = encoder_of(model) if pretrained is None else VectorEncoder(model.cutter, pretrained)
    rows = encoder.read_phrases(phrases)
    inputs = rows.take(np.arange(len(phrases)), phrase_shape(rows, len(phrases)))
    if encoder.module is not None:
        inputs = encoder.module.apply({"params": encoder.params}, inputs, training=False)
    return normalised(np.asarray(jax.tree.leaves(inputs)[0], np.float32)[:, 0])


def adapted(model: Model, vectors: np.ndarray) -> np.ndarray:
    """Vectors from `encoded`, in the prototypes' space."""
    network = without_encoder(network_of(model, encoder_of(model))[0])
    return np.asarray(embed(network, model.params, vectors[:, None]))[:, 0]
