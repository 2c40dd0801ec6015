"""Predict in JAX, with the networks and encoders that the runtime cannot run."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.devices import Devices
from protolens_jax.encoders.base import Encoder
from protolens_jax.inference.scorers import Scorer, predict_rows, window_offsets
from protolens_jax.model.base import BaseNetwork
from protolens_jax.model.networks import NETWORKS
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.prediction import Prediction
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.runtime.records import EmbeddedWindows
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.ragged import split


def network_of(model: Model, encoder: Encoder) -> tuple[BaseNetwork, Params]:
    """The Flax module of a finished model, and all the parameters that it takes."""
    config = dataclasses.replace(Config.of(model.settings).model, n_prototypes=len(model.prototypes))
    network = model.extensions.build_network(NETWORKS[config.score], config, len(model.classes), encoder, model.targets)
    if encoder.module is None:
        return network, dict(model.params)
    return network, model.params | {"encoder": encoder.params}


class NetworkPredictor(Predictor):
    """Predicts in JAX, for the networks and encoders that the runtime cannot run."""

    def __init__(self, model: Model, encoder: Encoder) -> None:
        super().__init__(model)
        self._encoder = encoder
        self.reader = encoder.reader

    @functools.cached_property
    def _scorer(self) -> Scorer:
        network, params = network_of(self.model, self._encoder)
        devices = Devices()
        return Scorer(network, devices.replicate(params), devices)

    def predict_chunk(self, texts: list[str], detail: int) -> Prediction:
        if not texts:
            return self.predict_chunk([""], detail).take(np.arange(0))
        found = predict_rows(self._scorer, self._encoder, texts, self._encoder.read(texts), self.model.head)
        if self.model.student is None:
            return found
        return found._replace(unknown=self.model.student.read(self.model.cutter.cut(texts))[1])

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        return self._scorer.embed_phrases(self._encoder.read_phrases(phrases))

    def embed_chunk(self, texts: list[str]) -> list[EmbeddedWindows]:
        rows = self._encoder.read(texts)
        edges = np.append(0, np.cumsum(rows.sizes[:, 0]))
        offsets = split(window_offsets(self._encoder, texts, rows), edges)
        return list(map(EmbeddedWindows, offsets, self._scorer.embed_windows(rows)))
