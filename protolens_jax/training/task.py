"""What stays fixed while a model trains: its data, encoder, network and devices."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, stratified_order
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import BaseEncoder
from protolens_jax.encoders.lazy import LazyRows
from protolens_jax.encoders.protocol import Rows
from protolens_jax.extensions import Extensions
from protolens_jax.heads.base import Head, HeadTask, Linear, Scored, signs_of
from protolens_jax.model.network import Network, Params
from protolens_jax.scoring import Arrays, Scorer, embed_phrases, phrase_shape, score
from protolens_jax.targets.base import Targets


class _SomeRows:
    def __init__(self, rows: Rows, indices: np.ndarray) -> None:
        self._rows, self._indices = rows, indices
        self.sizes = rows.sizes[indices]

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        return self._rows.take(self._indices[indices], shape)


def read_rows(encoder: BaseEncoder, texts: Sequence[str], devices: Devices) -> Rows:
    """`texts` ready for batching: kept as rows, or read again for each batch."""
    if not encoder.reads_once:
        return LazyRows(encoder, texts, devices)
    if (
        devices.processes > 1 and encoder.module is None
    ):  # Share out the encoding. With a common cache, the read below finds it all.
        encoder.read(texts[devices.rank :: devices.processes])
        devices.wait_for_all()
    rows = encoder.read(texts)
    devices.wait_for_all()
    return rows


@dataclasses.dataclass(frozen=True)
class Task:
    config: Config
    encoder: BaseEncoder
    network: Network
    devices: Devices
    class_weights: np.ndarray
    train: Examples
    train_rows: Rows
    validation: Examples
    validation_rows: Rows
    extensions: Extensions
    targets: Targets
    verbose: bool = False

    @property
    def frozen(self) -> Params:
        """The weights of an encoder that runs in each step and is not trained. The methods below add them."""
        runs_frozen = self.encoder.module is not None and not self.encoder.trains(self.config)
        return {"encoder": self.encoder.params} if runs_frozen else {}

    def scorer(self, params: Params, head: Head | None = None) -> Scorer:
        return Scorer(self.network, self.targets, self.devices.replicate(params | self.frozen), self.devices, head)

    def outputs(self, params: Params, rows: Rows, names: Sequence[str]) -> Arrays:
        """Outputs of the forward pass for every row, on every process."""
        return score(self.scorer(params), [rows], len(rows.sizes), names)

    def output(self, params: Params, rows: Rows, name: str) -> np.ndarray:
        return self.outputs(params, rows, [name])[name]

    def sample(self, size: int) -> tuple[Rows, Examples]:
        """A stratified sample of the training rows."""
        order = stratified_order(self.train.labels, self.config.train.seed)
        indices = np.sort(order[: max(size, self.network.n_classes)])
        return _SomeRows(self.train_rows, indices), self.train.take(indices)

    def scored_sample(self, params: Params, size: int) -> Scored:
        rows, examples = self.sample(size)
        return Scored.of(self.output(params, rows, "scores"), examples, self.class_weights)

    def head_task(
        self, train: Scored, validation: Scored, owners: np.ndarray, previous: Linear | None = None
    ) -> HeadTask:
        return HeadTask(
            train, validation, self.network.n_classes, owners, self.config.model, previous, self.targets, self.verbose
        )

    def embed(self, params: Params, phrases: Rows) -> np.ndarray:
        """Each phrase's vector in the prototypes' space, on every process."""
        return embed_phrases(self.scorer(params), phrases)

    def signs(self, owners: np.ndarray) -> np.ndarray:
        return signs_of(owners, self.network.n_classes, self.config.model)

    def anchor_inputs(self, phrases: Rows, chosen: np.ndarray) -> Any:
        return self.encoder.anchors(phrases.take(chosen, phrase_shape(phrases, len(chosen))), self.devices)
