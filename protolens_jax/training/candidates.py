"""The training phrases that prototypes may stand for, and which of them each prototype gets."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from protolens_jax.data.splits import Origin
from protolens_jax.runtime.model import StoredPrototype
from protolens_jax.runtime.records import Example
from protolens_jax.text.cutter import Cutter

_NOT_WORD = re.compile(r"[\W_]+")
MOST_CANDIDATES = 30_000
"""Prototypes are chosen among at most this many phrases, which bounds the time."""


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


_EXAMPLES_SHOWN = 3
"""A prototype shows this many of its nearest phrases."""


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def allocate_prototypes(labels: np.ndarray, n: int, held: Sequence[int] = ()) -> np.ndarray:
    """Share up to `n` prototypes among the classes. Each goes to the class with the fewest that still has candidates.

    `labels` are the candidates' classes, and `held` those of the prototypes that there are already.
    """
    classes, sizes = np.unique(labels, return_counts=True)
    n_held = collections.Counter(held)
    turns = []
    for label, size in zip(classes, sizes, strict=True):
        turns += [(n_held[label] + turn, label) for turn in range(min(size, n))]
    return np.sort(np.array([label for _, label in sorted(turns)[:n]], np.int64))


def assign_candidates(
    prototypes: np.ndarray, owners: np.ndarray, vectors: np.ndarray, candidates: Candidates
) -> np.ndarray:
    """For each prototype a different candidate from its own class, with the highest cosines in total."""
    chosen = np.arange(len(prototypes))
    pinned = candidates.pinned
    for label in np.unique(owners[pinned:]):
        own = pinned + np.flatnonzero(owners[pinned:] == label)
        members = pinned + np.flatnonzero(candidates.labels[pinned:] == label)
        _, best = linear_sum_assignment(_unit_rows(prototypes[own]) @ vectors[members].T, maximize=True)
        chosen[own] = members[best]
    return chosen


def describe_prototypes(
    prototypes: np.ndarray, vectors: np.ndarray, candidates: Candidates, owners: np.ndarray
) -> tuple[StoredPrototype, ...]:
    """List each prototype's nearest candidates.

    Among equally near ones, the one assigned to it comes first, and a pinned one always does. A typed or guessed phrase
    is shown only under its own prototype.
    """
    assigned = assign_candidates(prototypes, owners, vectors, candidates).tolist()
    is_typed_or_guessed = np.isin(np.arange(len(vectors)), list(candidates.origins))
    described = []
    for number, (prototype, own) in enumerate(zip(_unit_rows(prototypes), assigned, strict=True)):
        cosines = np.clip(vectors @ prototype, -1.0, 1.0)
        if cosines[own] > cosines.max() - 1e-6:
            cosines = np.minimum(cosines, cosines[own])
        is_another = np.arange(len(cosines)) != own
        is_behind_a_pinned_one = is_another & (number < candidates.pinned)
        order = np.lexsort((is_another, -cosines, is_behind_a_pinned_one))
        order = order[~(is_another & is_typed_or_guessed)[order]]

        typed = candidates.origins.get(own) == Origin.TYPED
        guessed = candidates.origins.get(own) == Origin.GUESSED
        shown = order[: 1 if typed else _EXAMPLES_SHOWN]
        examples = tuple(Example(candidates.phrases[at], float(cosines[at])) for at in shown)
        described.append(StoredPrototype(number, int(owners[number]), examples, typed=typed, guessed=guessed))
    return tuple(described)
