"""What stays fixed while a model trains: its encoded texts, its network and its devices."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax.data.devices import Devices
from protolens_jax.data.rare_words import RareWords, count_rare_words
from protolens_jax.data.splits import Examples, stratified_order
from protolens_jax.encoders.base import Encoder, lazy_rows
from protolens_jax.encoders.rows import Rows, some_rows
from protolens_jax.inference.scorers import HostScorer, Scorer, phrase_shape, window_offsets
from protolens_jax.model.base import BaseNetwork
from protolens_jax.model.default import Network
from protolens_jax.model.forward import random_params
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.matching import Matcher
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.head_task import HeadTask, Scored, signs_of
from protolens_jax.training.own_parts import check_head, check_network
from protolens_jax.training.setup import Setup
from protolens_jax.training.windows import MOST_WINDOWS, WindowSample, embeddings_of

HEAD_SAMPLE = 50_000
"""A head is fitted to at most this many rows. It has few parameters, so more would only take longer."""
_TRIAL_PROTOTYPES = 24
"""A user's network or head is tried with this many prototypes, or with two for each class if that is more."""


def read_rows(encoder: Encoder, texts: Sequence[str], devices: Devices) -> Rows:
    """Make `texts` ready for batching. They are kept as rows, or else read again for each batch."""
    if not encoder.reads_once:
        return lazy_rows(encoder, texts, devices)
    if devices.processes > 1 and encoder.module is None:
        # Share out the encoding. With a common cache, the read below finds it all.
        encoder.read(texts[devices.rank :: devices.processes])
        devices.wait_for_all()
    rows = encoder.read(texts)
    devices.wait_for_all()
    return rows


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task(Setup):
    """A setup whose texts have been encoded, with the network to train on them. Every later stage takes one.

    The recipe's start decides the number of prototypes, so `network` has a trial number. See `network_with`.
    """

    encoder: Encoder
    network: BaseNetwork
    devices: Devices
    train_rows: Rows
    validation_rows: Rows
    verbose: bool

    @property
    def frozen(self) -> Params:
        """The weights of an encoder that runs in each step and is not trained. The methods below add them."""
        runs_frozen = self.encoder.module is not None and not self.config.encoder.fine_tune
        return {"encoder": self.encoder.params} if runs_frozen else {}

    @property
    def runs_in_numpy(self) -> bool:
        """Whether the runtime can run the network: it is the default one, unchanged, on cached embeddings."""
        return type(self.network) is Network and self.network.similarity_fn is None and self.encoder.module is None

    @functools.cached_property
    def rare_words(self) -> RareWords:
        return count_rare_words(self.train, self.unlabelled)

    @functools.cached_property
    def windows(self) -> WindowSample:
        """The windows of the training rows, or of a stratified sample of them, and then of the validation rows."""
        windows_per_text = max(self.train_rows.sizes[:, 0].mean(), 1)
        places = self.sampled_places(round(MOST_WINDOWS / windows_per_text))
        parts = (some_rows(self.train_rows, places), self.validation_rows)
        examples = (self.train.take(places), self.validation)
        offsets = [window_offsets(self.encoder, own.texts, rows) for own, rows in zip(examples, parts, strict=True)]
        return WindowSample(
            rows=examples[0].then(examples[1]),
            counts=np.concatenate([rows.sizes[:, 0] for rows in parts]),
            offsets=np.concatenate(offsets),
            embeddings=np.concatenate([embeddings_of(self.encoder, rows, self.devices) for rows in parts]),
            places=np.append(places, np.full(len(self.validation), -1)),
        )

    def network_with(self, n_prototypes: int) -> BaseNetwork:
        return self.network.clone(config=dataclasses.replace(self.network.config, n_prototypes=n_prototypes))

    def first_params(self, n_prototypes: int) -> Params:
        """Draw random parameters, and add the encoder's own if those are trained."""
        params = random_params(self.network_with(n_prototypes), self.config.train.seed)
        if self.encoder.module is not None and not self.frozen:
            params["encoder"] = jax.device_get(self.encoder.params)
        return params

    def scorer(self, params: Params) -> Scorer | HostScorer:
        if self.runs_in_numpy and self.devices.processes == 1:
            return HostScorer(params, Matcher(params, self.config.flat(), self.targets))
        network = self.network_with(len(params["prototypes"]))
        return Scorer(network, self.devices.replicate(params | self.frozen), self.devices)

    def sampled_places(self, size: int) -> np.ndarray:
        """Give the places of a stratified sample of the training rows."""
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

    def final_head_task(self, params: Params, owners: np.ndarray) -> HeadTask:
        """Score the rows under a finished network's `params`, to fit a new head to them."""
        validation_scores = self.scorer(params).scores(self.validation_rows)
        validation = Scored.of(validation_scores, self.validation, self.class_weights)
        return self.head_task(self.scored_sample(params, HEAD_SAMPLE), validation, owners, Linear.of(params))

    def embed(self, params: Params, phrases: Rows) -> np.ndarray:
        """Each phrase's vector in the prototypes' space, on every process."""
        return self.scorer(params).embed_phrases(phrases)

    def signs(self, owners: np.ndarray) -> np.ndarray:
        return signs_of(owners, self.network.n_classes, self.config.model)

    def anchor_inputs(self, phrases: Rows, chosen: np.ndarray) -> Any:
        return self.encoder.anchors(phrases.take(chosen, phrase_shape(phrases, len(chosen))), self.devices)


def encode_task(setup: Setup, encoder: Encoder, network_type: type[BaseNetwork], *, verbose: bool = False) -> Task:
    """Build the network and encode the texts, which is most of the work of training."""
    extensions = setup.extensions
    n_classes = len(setup.classes)
    n_prototypes = setup.config.model.n_prototypes or max(_TRIAL_PROTOTYPES, 2 * n_classes)
    shape = dataclasses.replace(setup.config.model, n_prototypes=n_prototypes)
    network = extensions.build_network(network_type, shape, n_classes, encoder, setup.targets)
    if extensions.changes_the_network:
        check_network(network)
    if extensions.head:
        check_head(extensions.head, network, setup.targets)

    devices = Devices(everywhere=setup.config.distributed.enabled)
    return Task(
        **vars(setup),
        encoder=encoder,
        network=network,
        devices=devices,
        train_rows=read_rows(encoder, setup.train.texts, devices),
        validation_rows=read_rows(encoder, setup.validation.texts, devices),
        verbose=verbose,
    )
