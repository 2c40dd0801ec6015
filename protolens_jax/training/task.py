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
from protolens_jax.runtime.matching import Matcher
from protolens_jax.runtime.space import of_one_label, without_rival_classes
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.scoring import HostScorer, Scorer, phrase_shape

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

    @property
    def is_plain(self) -> bool:
        """Whether the network is the default one, unchanged, on embeddings that were made beforehand."""
        return type(self.network) is Network and self.network.similarity_fn is None and self.encoder.module is None

    @property
    def freezes_class_mlp(self) -> bool:
        """It is trained before the epochs. It goes on learning in them only beside a user's own loss or network, or
        an encoder that is fine-tuned. Otherwise the windows' vectors are fixed, and so are the prototypes'.
        """
        own = self.extensions.extra_loss or self.extensions.changes_the_network or self.config.encoder.fine_tune
        return self.network.tied and not own

    @property
    def learns_validation_rows(self) -> bool:
        """Whether the class MLP is trained again with those rows at the end. What follows it must still fit."""
        config = self.config
        linear = config.model.head == "linear" and self.extensions.head is None and config.encoder.kind != "light"
        replaceable = self.is_plain and self.freezes_class_mlp and config.model.adapter
        return linear and replaceable and len(self.validation) > 0

    def first_params(self) -> Params:
        """Random ones, and the encoder's own if those are trained."""
        params = random_params(self.network, self.config.train.seed)
        trained = self.encoder.module is not None and not self.frozen
        return params | {"encoder": jax.device_get(self.encoder.params)} if trained else params

    def scorer(self, params: Params) -> Scorer | HostScorer:
        if self.is_plain and self.devices.processes == 1:
            return HostScorer(params, Matcher(params, self.config.flat(), self.targets))
        return Scorer(self.network, self.devices.replicate(params | self.frozen), self.devices)

    def sampled_places(self, size: int) -> np.ndarray:
        """Those of a stratified sample of the training rows."""
        order = stratified_order(self.train.labels, self.config.train.seed)
        return np.sort(order[: max(size, self.network.n_classes)])

    def sample(self, size: int) -> tuple[Rows, Examples]:
        places = self.sampled_places(size)
        return some_rows(self.train_rows, places), self.train.take(places)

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

    def as_prototypes(self, params: Params, vectors: np.ndarray, owners: np.ndarray, typed: np.ndarray) -> np.ndarray:
        """The prototypes for phrases with these `vectors`, of which some were `typed`.

        With several labels a phrase often has more than one, and its prototype stands for its own label alone.
        Otherwise it would match windows that have only the other, which costs three points of F1 on NLU++.
        """
        apart = self.targets.several and self.freezes_class_mlp and "leaning" in params
        found = of_one_label(vectors, owners, params) if apart else vectors
        return np.where(typed[:, None], without_rival_classes(vectors, owners, params), found)

    def signs(self, owners: np.ndarray) -> np.ndarray:
        return signs_of(owners, self.network.n_classes, self.config.model)

    def anchor_inputs(self, phrases: Rows, chosen: np.ndarray) -> Any:
        return self.encoder.anchors(phrases.take(chosen, phrase_shape(phrases, len(chosen))), self.devices)
