"""Apply Eq 9-11 over the devices: to free prototypes, and to prototypes that are phrases."""

import functools
from typing import Any

import jax
import numpy as np

from protolens_jax.config.settings import AlignConfig
from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.model.paper import align
from protolens_jax.text.ragged import round_up
from protolens_jax.training.candidates import Candidates

SAME_SUBJECT = 0.75
"""Two phrases whose subjects have this cosine say the same thing."""


@functools.cache
def pmapped_alignment(top: int, threshold: float, sharpness: float, devices: tuple[Any, ...]) -> Any:
    step = functools.partial(align, top=top, threshold=threshold, sharpness=sharpness)
    return jax.jit(jax.pmap(step, in_axes=(0, None), devices=devices), compiler_options=COMPILER_OPTIONS)


def align_on_devices(prototypes: np.ndarray, vectors: np.ndarray, config: AlignConfig) -> np.ndarray:
    """Eq 9-11, with the prototypes shared among this process's devices and the candidates copied to each."""
    devices = tuple(jax.local_devices())
    n_prototypes, dim = prototypes.shape
    padded = np.resize(prototypes, (round_up(n_prototypes, jax.local_device_count()), dim))
    shares = padded.reshape(jax.local_device_count(), -1, dim)
    moved = pmapped_alignment(config.top, config.threshold, config.sharpness, devices)(shares, vectors)
    return np.asarray(moved).reshape(-1, dim)[:n_prototypes]


def realign_phrases(
    chosen: np.ndarray, vectors: np.ndarray, subjects: np.ndarray, candidates: Candidates, config: AlignConfig
) -> np.ndarray:
    """Eq 9-11 for prototypes that are phrases: each goes to the candidate nearest to the centre of those it matches.

    It stays where it is if it is pinned, or if it would then say the same as another of its class.
    """
    chosen = chosen.copy()
    owners = candidates.labels[chosen]

    # A prototype matches the candidates of its class to which it is the nearest.
    matched = {}
    for label in np.unique(owners):
        own = np.flatnonzero(owners == label)
        members = np.flatnonzero(candidates.labels == label)
        winners = own[(vectors[members] @ vectors[chosen[own]].T).argmax(axis=1)]
        for number in own.tolist():
            matched[number] = np.union1d(members[winners == number], [chosen[number]])
    centres = np.stack([vectors[matched[number]].mean(axis=0) for number in range(len(chosen))])
    targets = align_on_devices(centres, vectors, config)

    for number in range(candidates.pinned, len(chosen)):
        best = matched[number][(vectors[matched[number]] @ targets[number]).argmax()]
        rivals = np.setdiff1d(np.flatnonzero(owners == owners[number]), [number])
        if (subjects[chosen[rivals]] @ subjects[best] < SAME_SUBJECT).all():
            chosen[number] = best
    return chosen
