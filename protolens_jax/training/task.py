"""What stays fixed while a model trains: its data, encoder, network and devices."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, stratified_order
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import Encoder, Rows
from protolens_jax.encoders.lazy import LazyRows
from protolens_jax.model.network import Network, Params
from protolens_jax.scoring import Arrays, embed_phrases, phrase_shape, score
from protolens_jax.training.head import Scored, signs_of


class _SomeRows:
    def __init__(self, rows: Rows, indices: np.ndarray) -> None:
        self._rows, self._indices = rows, indices
        self.sizes = rows.sizes[indices]

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        return self._rows.take(self._indices[indices], shape)


def read_rows(encoder: Encoder, texts: Sequence[str], devices: Devices) -> Rows:
    """`texts` ready for batching: as rows of the embedding cache, or read again for each batch."""
    if encoder.module is not None:
        return LazyRows(encoder, texts, devices)
    if devices.processes > 1:  # Share out the encoding. With a common cache, the read below finds it all.
        encoder.read(texts[devices.rank :: devices.processes])
        devices.gather(np.zeros(1))
    return encoder.read(texts)


@dataclasses.dataclass(frozen=True)
class Task:
    config: Config
    encoder: Encoder
    network: Network
    devices: Devices
    class_weights: np.ndarray
    train: Examples
    train_rows: Rows
    validation: Examples
    validation_rows: Rows

    def outputs(self, params: Params, rows: Rows, names: Sequence[str]) -> Arrays:
        """Outputs of the forward pass for every row, on every process."""
        return score(self.network, self.devices.replicate(params), [rows], len(rows.sizes), names, self.devices)

    def output(self, params: Params, rows: Rows, name: str) -> np.ndarray:
        return self.outputs(params, rows, [name])[name]

    def sample(self, size: int) -> tuple[Rows, np.ndarray]:
        """A stratified sample of the training rows, and its labels."""
        order = stratified_order(self.train.labels, self.config.train.seed)
        indices = np.sort(order[: max(size, self.network.n_classes)])
        return _SomeRows(self.train_rows, indices), self.train.labels[indices]

    def scored_sample(self, params: Params, size: int) -> Scored:
        rows, labels = self.sample(size)
        return Scored(self.output(params, rows, "scores"), labels)

    def embed(self, params: Params, phrases: Rows) -> np.ndarray:
        """Each phrase's vector in the prototypes' space, on every process."""
        return embed_phrases(self.network, self.devices.replicate(params), phrases, self.devices)

    def signs(self, owners: np.ndarray) -> np.ndarray:
        return signs_of(owners, self.network.n_classes, self.config.model)

    def anchor_inputs(self, phrases: Rows, chosen: np.ndarray) -> Any:
        return self.devices.replicate(phrases.take(chosen, phrase_shape(phrases, len(chosen))))
