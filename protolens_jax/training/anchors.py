"""Tie prototypes to candidates: where they start, Eq 9-11 over the devices, and a distinct phrase for each."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from protolens_jax.config import AlignConfig
from protolens_jax.data.batches import round_up
from protolens_jax.model.alignment import align
from protolens_jax.records import Example
from protolens_jax.trained import Card
from protolens_jax.training.candidates import Candidates, cluster

_EXAMPLES_SHOWN = 3


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def initial_prototypes(
    vectors: np.ndarray, labels: np.ndarray, n: int, seed: int, *, telling_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """Starting vectors and the class of each: centres among the share of candidates that best tell a class apart."""
    classes, sizes = np.unique(labels, return_counts=True)
    # Deal prototypes out in turn to the classes that still have candidates.
    owners = np.sort([label for turn in range(n) for label in classes[sizes > turn]][:n])
    centred = vectors - vectors.mean(axis=0)
    scatter = (centred.T @ centred).astype(np.float64)
    scatter += np.eye(len(scatter)) * (np.trace(scatter) / len(scatter) + 1e-9)
    centres = []
    for label, share in zip(*np.unique(owners, return_counts=True), strict=True):
        members = np.flatnonzero(labels == label)
        telling = centred[members] @ np.linalg.solve(scatter, centred[members].mean(axis=0))
        best = members[np.argsort(-telling, kind="stable")[: max(int(telling_share * len(members)), share)]]
        centres.append(cluster(vectors[best], share, seed).cluster_centers_)
    return np.concatenate(centres), owners


def assign(prototypes: np.ndarray, owners: np.ndarray, vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each prototype a different candidate from its own class, with the highest cosines in total."""
    chosen = np.empty(len(prototypes), np.int64)
    for label in np.unique(owners):
        own, members = np.flatnonzero(owners == label), np.flatnonzero(labels == label)
        chosen[own] = members[linear_sum_assignment(_unit(prototypes[own]) @ vectors[members].T, maximize=True)[1]]
    return chosen


@functools.cache
def _pmapped(top: int, threshold: float, sharpness: float) -> Callable[..., Any]:
    step = functools.partial(align, top=top, threshold=threshold, sharpness=sharpness)
    return jax.pmap(step, in_axes=(0, None), devices=jax.local_devices())


def align_on_devices(prototypes: np.ndarray, vectors: np.ndarray, config: AlignConfig) -> np.ndarray:
    """Eq 9-11, with the prototypes shared among this process's devices and the candidates copied to each."""
    count, (k, dim) = jax.local_device_count(), prototypes.shape
    shares = np.resize(prototypes, (round_up(k, count), dim)).reshape(count, -1, dim)
    moved = _pmapped(config.top, config.threshold, config.sharpness)(shares, vectors)
    return np.asarray(moved).reshape(-1, dim)[:k]


def describe(
    prototypes: np.ndarray, vectors: np.ndarray, candidates: Candidates, owners: np.ndarray
) -> tuple[Card, ...]:
    """Each prototype's nearest candidates. Among equally near ones, the one assigned to it comes first."""
    own = assign(prototypes, owners, vectors, candidates.labels)
    cards = []
    for number, prototype in enumerate(_unit(prototypes)):
        cosines = np.clip(vectors @ prototype, -1.0, 1.0)
        if cosines[own[number]] > cosines.max() - 1e-6:
            cosines = np.minimum(cosines, cosines[own[number]])
        nearest = np.lexsort((np.arange(len(cosines)) != own[number], -cosines))[:_EXAMPLES_SHOWN]
        cards.append(
            Card(number, int(owners[number]), tuple(Example(candidates.phrases[i], float(cosines[i])) for i in nearest))
        )
    return tuple(cards)
