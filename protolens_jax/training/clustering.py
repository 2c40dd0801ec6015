"""Start free prototypes by k-means, as the paper does. The candidates and the prototypes lie near its centres."""

import math
import warnings

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.exceptions import ConvergenceWarning

from protolens_jax.config.settings import AlignConfig
from protolens_jax.data.classes import number_labels
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.model import Model
from protolens_jax.training.candidates import Candidates, allocate_prototypes, assign_candidates, phrase_key
from protolens_jax.training.model_surgery import place_vectors
from protolens_jax.training.progress import Progress
from protolens_jax.training.task import Task
from protolens_jax.training.windows import embeddings_of


def _cluster(vectors: np.ndarray, n: int, seed: int) -> MiniBatchKMeans:
    """Mini-batch k-means with `n` clusters, or one for each vector if those are fewer."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer distinct vectors than clusters do no harm.
        return MiniBatchKMeans(min(n, len(vectors)), n_init=1, max_iter=10, random_state=seed).fit(vectors)


def find_typical(
    vectors: np.ndarray, labels: np.ndarray, config: AlignConfig, n_prototypes: int, seed: int
) -> np.ndarray:
    """Indices of the phrases nearest to each centre of k-means, run within each class so that none is left out."""
    classes = np.unique(labels)
    clusters = math.ceil(max(config.clusters, n_prototypes) / len(classes))
    kept = []
    for label in classes:
        members = np.flatnonzero(labels == label)
        if len(members) <= config.per_cluster:
            kept.append(members)
            continue
        means = _cluster(vectors[members], clusters, seed)
        distances = np.linalg.norm(vectors[members] - means.cluster_centers_[means.labels_], axis=1)
        order = np.argsort(distances, kind="stable")
        for number in range(clusters):
            nearest_first = order[means.labels_[order] == number]
            kept.append(members[nearest_first[: config.per_cluster]])
    return np.sort(np.concatenate(kept))


def initial_prototypes(vectors: np.ndarray, labels: np.ndarray, owners: np.ndarray, seed: int) -> np.ndarray:
    """Starting vectors for sorted `owners`: centres among the fifth of the candidates that best tell a class apart."""
    if not len(owners):
        return vectors[:0]
    centred = vectors - vectors.mean(axis=0)
    scatter = (centred.T @ centred).astype(np.float64)
    scatter += np.eye(len(scatter)) * (np.trace(scatter) / len(scatter) + 1e-9)
    centres = [vectors[:0]]
    for label, share in zip(*np.unique(owners, return_counts=True), strict=True):
        members = np.flatnonzero(labels == label)
        leaning = centred[members] @ np.linalg.solve(scatter, centred[members].mean(axis=0))
        best = members[np.argsort(-leaning, kind="stable")[: max(int(0.2 * len(members)), share)]]
        centres.append(_cluster(vectors[best], share, seed).cluster_centers_)
    return np.concatenate(centres)


_LIKE_A_REMOVED_ONE = 0.5
"""A phrase is like a removed prototype from this cosine on."""


def start_at_centres(task: Task, phrases: Candidates, n_prototypes: int) -> Progress:
    """Keep the typical `phrases` as candidates, and put each prototype on the one nearest to a centre."""
    config = task.config
    rows = task.encoder.read_phrases(phrases.phrases)
    params = task.first_params(n_prototypes)
    if config.model.adapter:
        # The centre lies in the encoder's space, before any step that a subclass adds.
        params["centre"] = embeddings_of(task.encoder, rows, task.devices).mean(axis=0, dtype=np.float32)
    vectors = task.embed(params, rows)

    typical = find_typical(vectors, phrases.labels, config.align, n_prototypes, config.train.seed)
    is_kept = np.isin(np.arange(len(vectors)), typical) | (len(typical) < n_prototypes)
    # K-means may round differently on another host, so all follow process 0.
    kept = np.flatnonzero(task.devices.gather(is_kept)[0])
    candidates = phrases.take(kept)
    vectors = vectors[kept]

    owners = allocate_prototypes(candidates.labels, n_prototypes)
    centres = initial_prototypes(vectors, candidates.labels, owners, config.train.seed)
    chosen = task.devices.gather(assign_candidates(centres, owners, vectors, candidates))[0]
    params["prototypes"] = vectors[chosen]
    return Progress(candidates, owners, chosen, params, best=params)


def _is_allowed(earlier: Model, phrases: Candidates, vectors: np.ndarray, new_class: np.ndarray) -> np.ndarray:
    """Whether a phrase may become a prototype: not if it is or was one.

    Nor may it, in an old class, if it is nearer to a removed one than to any other.
    """
    taken = {phrase_key(prototype.phrase, earlier.cutter) for prototype in earlier.prototypes}
    allowed = np.array([phrase_key(text, earlier.cutter) not in taken for text in phrases.phrases])
    removed = earlier.provenance.removed
    if removed is not None:
        to_kept = (vectors @ normalised(earlier.params["prototypes"]).T).max(axis=1)
        to_removed = (vectors @ place_vectors(earlier, removed.vectors).T).max(axis=1)
        is_unlike_them = to_removed <= np.maximum(to_kept, _LIKE_A_REMOVED_ONE)
        allowed &= ~removed.within(phrases.phrases) & (new_class | is_unlike_them)
    return allowed


def start_from_earlier(task: Task, phrases: Candidates, wanted: int, earlier: Model) -> Progress:
    """Keep the earlier model's parameters and prototypes, and add as many as the data or a new class calls for."""
    seed = task.config.train.seed
    n_classes = len(task.classes)
    old_classes = number_labels(earlier.classes.tolist(), task.classes)
    old_owners = old_classes[earlier.owners]
    n_old = len(old_owners)

    vectors = predictor_of(earlier, cached=True).embed(phrases.phrases)
    allowed = np.flatnonzero(_is_allowed(earlier, phrases, vectors, ~np.isin(phrases.labels, old_classes)))
    if len(allowed):
        allowed = allowed[find_typical(vectors[allowed], phrases.labels[allowed], task.config.align, wanted, seed)]
    fresh = phrases.take(allowed)
    new_owners = allocate_prototypes(fresh.labels, task.inherited.room(wanted, n_old, n_classes), old_owners.tolist())
    owners = np.concatenate([old_owners, new_owners])
    old_phrases = [prototype.phrase for prototype in earlier.prototypes]
    candidates = Candidates(old_phrases + fresh.phrases, np.concatenate([old_owners, fresh.labels]), pinned=n_old)

    params = task.first_params(len(owners)) | task.inherited.params(len(owners), n_classes)
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    new_centres = initial_prototypes(vectors[n_old:], fresh.labels, new_owners, seed)
    chosen = assign_candidates(np.concatenate([vectors[:n_old], new_centres]), owners, vectors, candidates)
    params["prototypes"] = vectors[chosen]
    return Progress(candidates, owners, chosen, params, best=params)
