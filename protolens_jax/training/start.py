"""The model before its first step: real phrases as prototypes, under a head that already fits them."""

import dataclasses
import warnings

import jax
import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import Encoder
from protolens_jax.extensions import BUILT_IN
from protolens_jax.heads.linear import cautious_head, even_layer
from protolens_jax.model.network import init, without_encoder
from protolens_jax.model.paper import PaperNetwork
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.personal import Masker
from protolens_jax.text.windows import Cutter
from protolens_jax.training.anchors import assign, deal, initial_prototypes
from protolens_jax.training.candidates import Candidates, sample_phrases, typical
from protolens_jax.training.progress import Progress
from protolens_jax.training.sizing import prototype_count
from protolens_jax.training.task import Task

_HEAD_SAMPLE = 4096
_init = jax.jit(init, static_argnums=0)


def first_phrases(
    train: Examples, encoder: Encoder, cutter: Cutter, config: Config, masker: Masker
) -> tuple[Candidates, int]:
    """The phrases that candidates are picked from, and how many prototypes they can carry."""
    n_classes = len(train.classes())
    wanted = prototype_count(config, train, encoder)
    if wanted < n_classes:
        message = (
            f"With {wanted} prototypes for {n_classes} classes, {n_classes - wanted} classes get none and will "
            "rarely be predicted. Ask for more, or leave the number to be chosen."
        )
        warnings.warn(message, ProtoLensWarning, stacklevel=2)
    phrases = sample_phrases(train, encoder, cutter, config, wanted, masker)
    found = len(phrases.phrases)
    if found < 2:
        raise ProtoLensError("The training texts hold fewer than two distinct phrases. Check the text column.")
    if found < wanted:
        message = f"Using {found} prototypes instead of {wanted}: the training texts hold no more distinct phrases."
        warnings.warn(message, ProtoLensWarning, stacklevel=2)
    return phrases, min(wanted, found)


def _random_params(task: Task) -> Params:
    """Parameters for all but the encoder, which has its own."""
    bare = without_encoder(task.network)
    example = np.zeros((1, 1, bare.dim), np.float32)
    return jax.device_get(_init(bare, jax.random.key(task.config.train.seed), example, np.ones(1, np.int32)))


def typical_share(task: Task) -> float:
    """Prototypes start among this share of the candidates, those most typical of their class.

    In a text of a clause or two, every clause bears on the label, so the share is larger.
    """
    if isinstance(task.network, PaperNetwork) or task.targets.several:
        return 0.2
    return float(np.clip(2.0 / max(task.train_rows.sizes[:, 0].mean(), 1.0), 0.4, 1.0))


def first_head(task: Task, params: Params, owners: np.ndarray) -> Params:
    if isinstance(task.network, PaperNetwork):
        sample = task.scored_sample(params, _HEAD_SAMPLE)
        return cautious_head(task.head_task(sample, sample, owners)).layer.as_params()
    even = even_layer(
        owners, task.train.labels, task.train.row_weights(task.class_weights), task.network.n_classes, task.targets
    )
    return even.as_params() | {"owners": np.sign(even.kernel)}


def start(task: Task, phrases: Candidates) -> Progress:
    """Initial parameters and candidates."""
    config, k = task.config, task.network.config.n_prototypes
    rows = task.encoder.read_phrases(phrases.phrases)
    params = _random_params(task)
    if task.encoder.module is not None and not task.frozen:
        params["encoder"] = jax.device_get(task.encoder.params)
    if config.model.adapter:
        # The centre lies in the encoder's space, before any step that a subclass adds.
        base = BUILT_IN.build_network(config.model, k, task.network.n_classes, task.encoder, task.targets)
        params["centre"] = dataclasses.replace(task, network=base).embed(params, rows).mean(axis=0)
    vectors = task.embed(params, rows)

    kept = typical(vectors, phrases.labels, config.align, k, config.train.seed)
    if len(kept) < k:
        kept = np.arange(len(vectors))
    # K-means may round differently on another host, so all follow process 0.
    kept = np.flatnonzero(task.devices.gather(np.isin(np.arange(len(vectors)), kept))[0])
    candidates, vectors = phrases.take(kept), vectors[kept]
    owners = deal(candidates.labels, k)
    centres = initial_prototypes(
        vectors, candidates.labels, owners, config.train.seed, typical_share=typical_share(task)
    )
    chosen = task.devices.gather(assign(centres, owners, vectors, candidates))[0]
    params["prototypes"] = vectors[chosen]
    params |= task.devices.of_the_first(first_head(task, params, owners))
    return Progress(candidates, owners, chosen, params, best=params)
