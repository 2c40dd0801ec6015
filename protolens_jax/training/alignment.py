"""The phrases that prototypes may stand for, and the alignment of Eq 9-11 that ties each prototype to one."""

import collections
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from protolens_jax.config import AlignConfig
from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.data.splits import Origin
from protolens_jax.model.alignment import align
from protolens_jax.runtime.model import StoredPrototype
from protolens_jax.runtime.records import Example
from protolens_jax.text.clauses import Cutter
from protolens_jax.text.ragged import round_up

# The training phrases that prototypes may stand for.

_NOT_WORD = re.compile(r"[\W_]+")


@dataclasses.dataclass(frozen=True)
class Candidates:
    """Phrases, verbatim but for personal details, each with the class of the text it came from.

    The first `pinned` belong to the first so many prototypes, and to no others.
    """

    phrases: list[str]
    labels: np.ndarray
    pinned: int = 0
    origins: Mapping[int, Origin] = dataclasses.field(default_factory=dict)
    """By place, for those that are not from a labelled row."""
    rows: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.intp))
    """The place of the training row that each is from, or -1. A checkpoint does not keep them."""

    @property
    def typed(self) -> np.ndarray:
        return np.array([self.origins.get(at) == Origin.TYPED for at in range(len(self.phrases))], bool)

    def take(self, indices: np.ndarray) -> "Candidates":
        return Candidates([self.phrases[index] for index in indices], self.labels[indices])


def phrase_key(phrase: str, cutter: Cutter) -> str:
    """Give a key that phrases share if they differ only in case and punctuation."""
    return _NOT_WORD.sub("", cutter.phrase(phrase).casefold()) or phrase


# Tie prototypes to candidates: Eq 9-11 over the devices, and a distinct phrase for each.

_EXAMPLES_SHOWN = 3
"""A prototype shows this many of its nearest phrases."""
SAME_SUBJECT = 0.75
"""Two phrases whose subjects have this cosine say the same thing."""


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def allocate_prototypes(labels: np.ndarray, n: int, held: Sequence[int] = ()) -> np.ndarray:
    """Share up to `n` prototypes among the classes. Each goes to the class that has the fewest and still has
    candidates.

    `labels` are the candidates' classes, and `held` those of the prototypes that there are already.
    """
    (classes, sizes), have = np.unique(labels, return_counts=True), collections.Counter(held)
    turns = sorted(
        (have[label] + turn, label) for label, size in zip(classes, sizes, strict=True) for turn in range(min(size, n))
    )
    return np.sort(np.array([label for _, label in turns[:n]], np.int64))


def assign(prototypes: np.ndarray, owners: np.ndarray, vectors: np.ndarray, candidates: Candidates) -> np.ndarray:
    """For each prototype a different candidate from its own class, with the highest cosines in total."""
    chosen, pinned = np.arange(len(prototypes)), candidates.pinned
    for label in np.unique(owners[pinned:]):
        own, members = (pinned + np.flatnonzero(x[pinned:] == label) for x in (owners, candidates.labels))
        chosen[own] = members[linear_sum_assignment(_unit_rows(prototypes[own]) @ vectors[members].T, maximize=True)[1]]
    return chosen


@functools.cache
def pmapped_alignment(top: int, threshold: float, sharpness: float, devices: tuple[Any, ...]) -> Any:
    step = functools.partial(align, top=top, threshold=threshold, sharpness=sharpness)
    return jax.jit(jax.pmap(step, in_axes=(0, None), devices=devices), compiler_options=COMPILER_OPTIONS)


def align_on_devices(prototypes: np.ndarray, vectors: np.ndarray, config: AlignConfig) -> np.ndarray:
    """Eq 9-11, with the prototypes shared among this process's devices and the candidates copied to each."""
    count, (k, dim) = jax.local_device_count(), prototypes.shape
    shares = np.resize(prototypes, (round_up(k, count), dim)).reshape(count, -1, dim)
    moved = pmapped_alignment(config.top, config.threshold, config.sharpness, tuple(jax.local_devices()))(
        shares, vectors
    )
    return np.asarray(moved).reshape(-1, dim)[:k]


def realigned(
    chosen: np.ndarray, vectors: np.ndarray, subjects: np.ndarray, candidates: Candidates, config: AlignConfig
) -> np.ndarray:
    """Eq 9-11 for prototypes that are phrases: each goes to the candidate nearest to the centre of those it matches.

    It stays where it is if it is pinned, or if it would then say the same as another of its class.
    """
    chosen, labels, centres = chosen.copy(), candidates.labels, vectors[chosen]
    groups = [(np.flatnonzero(labels[chosen] == c), np.flatnonzero(labels == c)) for c in np.unique(labels[chosen])]
    matched = {}
    for own, members in groups:
        winners = (vectors[members] @ vectors[chosen[own]].T).argmax(axis=1)
        for place, number in enumerate(own.tolist()):
            matched[number] = np.union1d(members[winners == place], [chosen[number]])
            centres[number] = vectors[matched[number]].mean(axis=0)
    targets = align_on_devices(centres, vectors, config)
    for own, _ in groups:
        for number in own[own >= candidates.pinned].tolist():
            best = matched[number][(vectors[matched[number]] @ targets[number]).argmax()]
            if (subjects[chosen[own[own != number]]] @ subjects[best] < SAME_SUBJECT).all():
                chosen[number] = best
    return chosen


def describe(
    prototypes: np.ndarray, vectors: np.ndarray, candidates: Candidates, owners: np.ndarray
) -> tuple[StoredPrototype, ...]:
    """Each prototype's nearest candidates. Among equally near ones, the one assigned to it comes first,
    and a pinned one always does.
    """
    own = assign(prototypes, owners, vectors, candidates)
    described, marked = [], np.isin(np.arange(len(vectors)), list(candidates.origins))
    for number, prototype in enumerate(_unit_rows(prototypes)):
        cosines = np.clip(vectors @ prototype, -1.0, 1.0)
        if cosines[own[number]] > cosines.max() - 1e-6:
            cosines = np.minimum(cosines, cosines[own[number]])
        others = np.arange(len(cosines)) != own[number]
        origin = candidates.origins.get(int(own[number]))
        order = np.lexsort((others, -cosines, others & (number < candidates.pinned)))
        order = order[~(others & marked)[order]][: 1 if origin == Origin.TYPED else _EXAMPLES_SHOWN]
        examples = tuple(Example(candidates.phrases[at], float(cosines[at])) for at in order)
        described.append(
            StoredPrototype(
                number, int(owners[number]), examples, typed=origin == Origin.TYPED, guessed=origin == Origin.GUESSED
            )
        )
    return tuple(described)
