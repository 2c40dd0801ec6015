"""What stays fixed while a model trains: its encoded texts, its network and its devices."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from protolens_jax.data.devices import Devices
from protolens_jax.data.splits import Examples, stratified_order
from protolens_jax.encoders.base import Encoder, Rows, lazy_rows, some_rows
from protolens_jax.inference.extensions import BUILT_IN
from protolens_jax.inference.networks import HostScorer, Scorer, flat_blocks, phrase_shape
from protolens_jax.model.network import Network, init, without_encoder
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.score import Matcher, Space, normalised
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.checks import check_head, check_network
from protolens_jax.training.heads import HeadTask, Scored, signs_of
from protolens_jax.training.setup import Setup

# What stays fixed while a model trains: its data, encoder, network and devices.

_init = jax.jit(init, static_argnums=0)


def random_params(network: Network, seed: int) -> Params:
    """Parameters for all but the encoder, which has its own."""
    example = np.zeros((1, 1, network.dim), np.float32), np.ones(1, np.int32)
    return jax.device_get(_init(without_encoder(network), jax.random.key(seed), *example))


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
    """A setup whose texts have been encoded, with the network to train on them. Every later stage takes one."""

    encoder: Encoder
    network: Network
    devices: Devices
    train_rows: Rows
    validation_rows: Rows
    verbose: bool

    @property
    def frozen(self) -> Params:
        """The weights of an encoder that runs in each step and is not trained. The methods below add them."""
        runs_frozen = self.encoder.module is not None and not self.config.encoder.fine_tune
        return {"encoder": self.encoder.params} if runs_frozen else {}

    def with_prototypes(self, k: int) -> "Task":
        shape = dataclasses.replace(self.network.config, n_prototypes=k)
        return dataclasses.replace(self, network=self.network.clone(config=shape))

    @property
    def is_default_network(self) -> bool:
        """Whether the network is the default one, unchanged, on embeddings that were made beforehand."""
        return type(self.network) is Network and self.network.similarity_fn is None and self.encoder.module is None

    @property
    def freezes_class_mlp(self) -> bool:
        """Whether the class MLP stays as it is during the epochs, so that all vectors are fixed.

        It goes on learning only beside a user's own loss or network, or an encoder that is fine-tuned.
        """
        own = self.extensions.extra_loss or self.extensions.changes_the_network or self.config.encoder.fine_tune
        return self.network.prototypes_are_phrases and not own

    @property
    def has_fixed_vectors(self) -> bool:
        """Whether the vectors are the default network's, and no epoch embeds the prototypes' phrases again."""
        return self.freezes_class_mlp and type(self.network) is Network

    @property
    def learns_validation_rows(self) -> bool:
        """Whether to train the class MLP again at the end, with the validation rows."""
        config = self.config
        linear = config.model.head == "linear" and self.extensions.head is None and config.encoder.kind != "light"
        replaceable = self.is_default_network and self.freezes_class_mlp and config.model.adapter
        return linear and replaceable and len(self.validation) > 0

    def first_params(self) -> Params:
        """Draw random parameters, and add the encoder's own if those are trained."""
        params = random_params(self.network, self.config.train.seed)
        trained = self.encoder.module is not None and not self.frozen
        return params | {"encoder": jax.device_get(self.encoder.params)} if trained else params

    def scorer(self, params: Params) -> Scorer | HostScorer:
        if self.is_default_network and self.devices.processes == 1:
            return HostScorer(params, Matcher(params, self.config.flat(), self.targets))
        return Scorer(self.network, self.devices.replicate(params | self.frozen), self.devices)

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

    def embed(self, params: Params, phrases: Rows) -> np.ndarray:
        """Each phrase's vector in the prototypes' space, on every process."""
        return self.scorer(params).embed_phrases(phrases)

    def as_prototypes(self, params: Params, vectors: np.ndarray, owners: np.ndarray, typed: np.ndarray) -> np.ndarray:
        """Make the prototypes of phrases that have these `vectors`, as `Space.as_prototypes` does."""
        one_label_each = self.targets.several and self.has_fixed_vectors
        return Space().as_prototypes(vectors, owners, typed, params, one_label_each=one_label_each)

    def signs(self, owners: np.ndarray) -> np.ndarray:
        return signs_of(owners, self.network.n_classes, self.config.model)

    def anchor_inputs(self, phrases: Rows, chosen: np.ndarray) -> Any:
        return self.encoder.anchors(phrases.take(chosen, phrase_shape(phrases, len(chosen))), self.devices)


def task_of(setup: Setup, encoder: Encoder, n_prototypes: int, *, verbose: bool = False) -> Task:
    """Build the network and encode the texts, which is most of the work of training."""
    config, extensions, devices = setup.config, setup.extensions, Devices(everywhere=setup.config.distributed.enabled)
    network = extensions.build_network(config.model, n_prototypes, len(setup.classes), encoder, setup.targets)
    if extensions.network or extensions.similarity:
        check_network(network)
    if extensions.head:
        check_head(extensions.head, network, setup.targets)
    train_rows, validation_rows = (read_rows(encoder, part.texts, devices) for part in (setup.train, setup.validation))
    return Task(
        **vars(setup),
        encoder=encoder,
        network=network,
        devices=devices,
        train_rows=train_rows,
        validation_rows=validation_rows,
        verbose=verbose,
    )


# The windows of the training texts, or of as many as are enough, as the encoder gives them.

_MOST_WINDOWS = 400_000
"""The class MLP and the phrases come from at most this many windows, which are all held in memory."""


@dataclasses.dataclass(frozen=True)
class WindowSample:
    """The windows of some `rows`, whose `offsets` and unit `embeddings` lie end to end. `counts` has each row's.

    `places` say where each row lies among the training rows. That of a validation row is -1.
    """

    rows: Examples
    counts: np.ndarray
    offsets: np.ndarray
    embeddings: np.ndarray
    places: np.ndarray

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The row of each window."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @functools.cached_property
    def texts(self) -> list[str]:
        return list(self.rows.texts)

    def string(self, window: int) -> str:
        start, end = self.offsets[window]
        return self.texts[self.owners[window]][start:end]


def embeddings_of(task: Task, rows: Rows) -> np.ndarray:
    """The encoder's unit vector for every window, in half precision."""
    if task.encoder.module is None:
        parts = [normalised(x.astype(np.float32)).astype(np.float16) for _, x in flat_blocks(rows)]
    else:
        config = dataclasses.replace(task.config.model, adapter=False)
        bare = BUILT_IN.build_network(config, 2, 2, task.encoder, task.targets)
        params = random_params(bare, 0) | {"encoder": task.encoder.params}
        found = Scorer(bare, task.devices.replicate(params), task.devices).embed_windows(rows)
        parts = [x.astype(np.float16) for x in found]
    return np.concatenate([np.empty((0, task.encoder.dim), np.float16), *parts])


def phrase_embeddings(task: Task, phrases: Sequence[str]) -> np.ndarray:
    return (
        embeddings_of(task, task.encoder.read_phrases(phrases))
        if phrases
        else np.empty((0, task.encoder.dim), np.float16)
    )


def sample_of(task: Task) -> WindowSample:
    """The training rows, or a stratified sample of them, and then the validation rows."""
    places = task.sampled_places(round(_MOST_WINDOWS / max(task.train_rows.sizes[:, 0].mean(), 1)))
    parts = (some_rows(task.train_rows, places), task.validation_rows)
    examples = task.train.take(places).then(task.validation)
    if any(rows.offsets is None for rows in parts):
        offsets = np.concatenate([np.empty((0, 2), np.intp), *task.encoder.offsets(examples.texts)])
    else:
        offsets = np.concatenate([rows.offsets for rows in parts])
    counts = np.concatenate([rows.sizes[:, 0] for rows in parts])
    embeddings = np.concatenate([embeddings_of(task, rows) for rows in parts if len(rows.sizes)])
    return WindowSample(examples, counts, offsets, embeddings, np.append(places, np.full(len(task.validation), -1)))
