"""The paper's model before its first step: prototypes at the centres of k-means, under a head that fits them."""

import dataclasses

import numpy as np

from protolens_jax.data.labels import number_labels
from protolens_jax.data.masking import Masker
from protolens_jax.extensions import BUILT_IN
from protolens_jax.heads.linear import cautious_head
from protolens_jax.predicting import predictor_of
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.space import normalised
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.anchors import assign, deal
from protolens_jax.training.candidates import Candidates, phrase_key
from protolens_jax.training.carry_over import Inherited
from protolens_jax.training.paper_candidates import initial_prototypes, sample_phrases, typical
from protolens_jax.training.progress import Progress
from protolens_jax.training.reshaping import adapted, resized_params
from protolens_jax.training.setup import Setup
from protolens_jax.training.sizing import check_count
from protolens_jax.training.task import Task

_HEAD_SAMPLE = 4096
_LIKE_A_REMOVED_ONE = 0.5


def _with_head(task: Task, params: Params, candidates: Candidates, owners: np.ndarray, chosen: np.ndarray) -> Progress:
    sample = task.scored_sample(params, _HEAD_SAMPLE)
    params |= task.devices.of_the_first(cautious_head(task.head_task(sample, sample, owners)).layer.as_params())
    return Progress(candidates, owners, chosen, params, best=params)


def _from_nothing(task: Task, phrases: Candidates) -> Progress:
    config, k = task.config, task.network.config.n_prototypes
    rows, params = task.encoder.read_phrases(phrases.phrases), task.first_params()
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
    centres = initial_prototypes(vectors, candidates.labels, owners, config.train.seed)
    chosen = task.devices.gather(assign(centres, owners, vectors, candidates))[0]
    return _with_head(task, params | {"prototypes": vectors[chosen]}, candidates, owners, chosen)


def _allowed(earlier: Model, phrases: Candidates, vectors: np.ndarray, new_class: np.ndarray) -> np.ndarray:
    """Whether a phrase may become a prototype: not if it is or was one.

    Nor may it, in an old class, if it is nearer to a removed one than to any other.
    """
    taken = {phrase_key(prototype.phrase, earlier.cutter) for prototype in earlier.prototypes}
    allowed = np.array([phrase_key(text, earlier.cutter) not in taken for text in phrases.phrases])
    if (removed := earlier.provenance.removed) is not None:
        kept = (vectors @ normalised(earlier.params["prototypes"]).T).max(axis=1)
        gone = (vectors @ adapted(earlier, removed.vectors).T).max(axis=1)
        allowed &= ~removed.within(phrases.phrases) & (new_class | (gone <= np.maximum(kept, _LIKE_A_REMOVED_ONE)))
    return allowed


def _from_earlier(task: Task, phrases: Candidates, earlier: Model, classes: np.ndarray) -> Progress:
    """The earlier model's parameters and prototypes, and as many new ones as the data or a new class calls for."""
    places, wanted = number_labels(earlier.classes.tolist(), classes), task.network.config.n_prototypes
    held, seed = places[earlier.owners], task.config.train.seed
    vectors = predictor_of(earlier, cached=True).embed(phrases.phrases)
    if len(allowed := np.flatnonzero(_allowed(earlier, phrases, vectors, ~np.isin(phrases.labels, places)))):
        allowed = allowed[typical(vectors[allowed], phrases.labels[allowed], task.config.align, wanted, seed)]
    fresh, pinned = phrases.take(allowed), len(held)
    added = deal(fresh.labels, Inherited.of(earlier, classes).room(wanted, pinned, len(classes)), held.tolist())
    texts, owners = [prototype.phrase for prototype in earlier.prototypes], np.concatenate([held, added])
    candidates = Candidates(texts + fresh.phrases, np.concatenate([held, fresh.labels]), pinned)
    task = task.with_prototypes(len(owners))
    params = task.first_params() | resized_params(earlier, range(pinned), len(added), len(classes))
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    centres = np.concatenate([vectors[:pinned], initial_prototypes(vectors[pinned:], fresh.labels, added, seed)])
    chosen = assign(centres, owners, vectors, candidates)
    return _with_head(task, params | {"prototypes": vectors[chosen]}, candidates, owners, chosen)


def paper_start(task: Task, setup: Setup, masker: Masker) -> Progress:
    wanted = task.network.config.n_prototypes
    phrases = sample_phrases(task.train, task.encoder, setup.cutter, task.config, wanted, masker)
    check_count(found := min(wanted, len(phrases.phrases)), task.config.model.n_prototypes, len(task.train.classes()))
    if setup.earlier is None:
        return _from_nothing(task.with_prototypes(found), phrases)
    return _from_earlier(task.with_prototypes(found), phrases, setup.earlier, setup.classes)
