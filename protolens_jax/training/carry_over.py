"""Start from an earlier model instead of from nothing, so that its prototypes, ids and edits survive."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from protolens_jax.config import MAX_PROTOTYPES
from protolens_jax.data.labels import number_labels
from protolens_jax.data.splits import Examples
from protolens_jax.runtime.model import Model, StoredPrototype

_MOST_REHEARSED = 2000


def with_rehearsal(train: Examples, earlier: Model, classes: np.ndarray) -> Examples:
    """`train`, and for each class that it lacks the earlier model's phrases, as often as that class used to occur."""
    places, present = number_labels(earlier.classes.tolist(), classes), set(train.classes().tolist())
    counts = np.array(earlier.provenance.class_rows or np.ones(len(places)))
    texts: list[str] = []
    labels: list[int] = []
    for owner, place in enumerate(places.tolist()):
        phrases = [e.text for prototype in earlier.prototypes if prototype.owner == owner for e in prototype.examples]
        if place not in present and phrases:
            rows = min(max(round(len(train) * counts[owner] / counts.sum()), len(phrases)), _MOST_REHEARSED)
            texts += itertools.islice(itertools.cycle(phrases), rows)
            labels += [place] * rows
    if not texts:
        return train
    added = np.eye(len(classes), dtype=bool)[labels] if earlier.targets.several else np.array(labels)
    return train.then(Examples(texts, added))


def room_for_more(wanted: int, held: int, earlier: Model | None, n_classes: int) -> int:
    """The prototypes that may be added to those `held`. A class that is new gets as many as an earlier one has."""
    room = wanted - held
    if earlier is not None:
        each = max(len(earlier.prototypes) // len(earlier.classes), 1)
        room = max(room, each * (n_classes - len(earlier.classes)))
    return max(min(room, MAX_PROTOTYPES - held), 0)


def carried_prototypes(prototypes: Sequence[StoredPrototype], earlier: Model) -> tuple[StoredPrototype, ...]:
    """`prototypes` with the earlier model's ids, names and typed phrases, and with new ids for the rest."""
    kept = (
        dataclasses.replace(old, owner=prototype.owner, examples=prototype.examples[: 1 if old.typed else None])
        for old, prototype in zip(earlier.prototypes, prototypes, strict=False)
    )
    new = (
        dataclasses.replace(prototype, id=n)
        for n, prototype in enumerate(prototypes[len(earlier.prototypes) :], earlier.next_id)
    )
    return (*kept, *new)
