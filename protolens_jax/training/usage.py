"""Note how much the training texts use each prototype, and what else they are about."""

import dataclasses
import warnings
from collections.abc import Iterable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from protolens_jax.runtime.model import Model
from protolens_jax.runtime.prediction import Prediction
from protolens_jax.runtime.records import TOP
from protolens_jax.runtime.space import centred, normalised, subjects_of
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.anchors import SAME_SUBJECT
from protolens_jax.training.sample import embeddings_of
from protolens_jax.training.task import Task

_CLUSTERED_WINDOWS, _CLUSTERS, _FEWEST_MEMBERS = 50_000, 1024, 5


def usual_subjects(task: Task, params: Params, earlier: np.ndarray | None) -> np.ndarray:
    """Centres of k-means, each of enough windows to give none away, and any `earlier` that they do not cover."""
    rows, _ = task.sample(round(_CLUSTERED_WINDOWS / max(task.train_rows.sizes[:, 0].mean(), 1)))
    subjects = subjects_of(centred(embeddings_of(task, rows), params), params)
    k = int(np.clip(len(subjects) // (2 * _FEWEST_MEMBERS), 1, _CLUSTERS))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer distinct vectors than clusters do no harm.
        means = KMeans(k, init="random", n_init=1, max_iter=4, random_state=0).fit(subjects)
    centres = normalised(means.cluster_centers_[np.bincount(means.labels_, minlength=k) >= _FEWEST_MEMBERS])
    if earlier is not None and earlier.shape[1] == centres.shape[1]:
        centres = np.vstack([centres, earlier[(earlier @ centres.T).max(axis=1, initial=0) < SAME_SUBJECT]])
    return centres[: 2 * _CLUSTERS].astype(np.float16)


def _among_the_top(model: Model, scores: np.ndarray) -> np.ndarray:
    """[N, K]: whether a prototype is present and among the strongest in a text, for or against."""
    excess, kernel = scores - model.summary.mean_score, model.summary.kernel
    direction = model.targets.direction(model.summary.logits(scores))
    force = np.maximum(excess, 0.0) * np.abs(direction @ kernel.T)
    bar = np.sort(force, axis=1)[:, -min(TOP, force.shape[1]), None]
    return (force >= bar) & (force > 0)


def _credited(model: Model, found: Prediction) -> np.ndarray:
    """[K]: the texts in which a prototype gives some window most of its support, for the label or against it."""
    texts, windows, prototypes, _, shares = found.matches
    supports = shares * (model.targets.direction(found.logits) @ model.summary.kernel.T)[texts, prototypes]
    windows = found.edges[texts] + windows
    along, most = supports * np.sign(np.bincount(windows, supports))[windows], np.zeros(len(found.closeness))
    np.maximum.at(most, windows, along)
    leading, credited = (along == most[windows]) & (along > 0), np.zeros(found.scores.shape, bool)
    credited[texts[leading], prototypes[leading]] = True
    return credited.sum(axis=0)


def with_usage(model: Model, predictions: Iterable[Prediction]) -> Model:
    """`predictions` are the model's for training texts."""
    parts = [(len(x.scores), _among_the_top(model, x.scores).sum(axis=0), _credited(model, x)) for x in predictions]
    texts, top, credited = (np.sum(column, axis=0) for column in zip(*parts, strict=True))
    rows = zip(model.prototypes, (top / texts).tolist(), credited.tolist(), strict=True)
    return dataclasses.replace(model, prototypes=tuple(dataclasses.replace(p, usage=u, n_texts=n) for p, u, n in rows))
