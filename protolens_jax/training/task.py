"""What stays fixed while a model trains: its data, encoder, network and devices."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, stratified_order
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import Encoder, Rows
from protolens_jax.encoders.rows import lazy_rows, some_rows
from protolens_jax.extensions import Extensions
from protolens_jax.heads.task import HeadTask, Scored, signs_of
from protolens_jax.model.network import Network, init, without_encoder
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.scoring import Scorer, phrase_shape

_init = jax.jit(init, static_argnums=0)


def random_params(network: Network, seed: int) -> Params:
    """Parameters for all but the encoder, which has its own."""
    example = np.zeros((1, 1, network.dim), np.float32), np.ones(1, np.int32)
    return jax.device_get(_init(without_encoder(network), jax.random.key(seed), *example))


def read_rows(encoder: Encoder, texts: Sequence[str], devices: Devices) -> Rows:
    """`texts` ready for batching: kept as rows, or read again for each batch."""
    if not encoder.reads_once:
        return lazy_rows(encoder, texts, devices)
    if devices.processes > 1 and encoder.module is None:
        # Share out the encoding. With a common cache, the read below finds it all.
        encoder.read(texts[devices.rank :: devices.processes])
        devices.wait_for_all()
    rows = encoder.read(texts)
    devices.wait_for_all()
    return rows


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
    extensions: Extensions
    targets: Targets
    verbose: bool = False

    @property
    def frozen(self) -> Params:
        """The weights of an encoder that runs in each step and is not trained. The methods below add them."""
        runs_frozen = self.encoder.module is not None and not self.config.encoder.fine_tune
        return {"encoder": self.encoder.params} if runs_frozen else {}

    def with_prototypes(self, k: int) -> "Task":
        shape = dataclasses.replace(self.network.config, n_prototypes=k)
        return dataclasses.replace(self, network=self.network.clone(config=shape))

    def first_params(self) -> Params:
        """Random ones, and the encoder's own if those are trained."""
        params = random_params(self.network, self.config.train.seed)
        trained = self.encoder.module is not None and not self.frozen
        return params | {"encoder": jax.device_get(self.encoder.params)} if trained else params

    def scorer(self, params: Params) -> Scorer:
        return Scorer(self.network, self.devices.replicate(params | self.frozen), self.devices)

    def sample(self, size: int) -> tuple[Rows, Examples]:
        """A stratified sample of the training rows."""
        order = stratified_order(self.train.labels, self.config.train.seed)
        indices = np.sort(order[: max(size, self.network.n_classes)])
        return some_rows(self.train_rows, indices), self.train.take(indices)

    def scored_sample(self, params: Params, size: int) -> Scored:
        rows, examples = self.sample(size)
        return Scored.of(self.scorer(params).scores(rows), examples, self.class_weights)

    def head_task(
        self, train: Scored, validation: Scored, owners: np.ndarray, previous: Linear | None = None
    ) -> HeadTask:
        return HeadTask(
            train, validation, self.network.n_classes, owners, self.config.model, previous, self.targets, self.verbose
        )

    def embed(self, params: Params, phrases: Rows) -> np.ndarray:
        """Each phrase's vector in the prototypes' space, on every process."""
        return self.scorer(params).embed_phrases(phrases)

    def signs(self, owners: np.ndarray) -> np.ndarray:
        return signs_of(owners, self.network.n_classes, self.config.model)

    def anchor_inputs(self, phrases: Rows, chosen: np.ndarray) -> Any:
        return self.encoder.anchors(phrases.take(chosen, phrase_shape(phrases, len(chosen))), self.devices)
