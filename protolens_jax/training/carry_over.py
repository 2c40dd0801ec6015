"""Start from an earlier model instead of from nothing, so that its prototypes, ids and edits survive."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

import numpy as np

from protolens_jax.config import MAX_PROTOTYPES
from protolens_jax.data.labels import number_labels
from protolens_jax.data.splits import Examples, Origin
from protolens_jax.runtime.model import Model, StoredPrototype
from protolens_jax.runtime.targets import Targets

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
    return train.then(typed_rows(list(zip(texts, labels, strict=True)), len(classes), earlier.targets))


def typed_rows(phrases: Sequence[tuple[str, int]], n_classes: int, targets: Targets) -> Examples:
    """Phrases, each with the number of its class, as rows to train on."""
    numbers = np.array([number for _, number in phrases], np.int64)
    labels = np.eye(n_classes, dtype=bool)[numbers] if targets.several else numbers
    return Examples([phrase for phrase, _ in phrases], labels, origins=np.full(len(phrases), Origin.TYPED, np.int8))


def earlier_phrases(earlier: Model, classes: np.ndarray, texts: Sequence[str], *, typed: bool) -> list[tuple[str, int]]:
    """The model's `typed` phrases, or else those of labelled rows which `texts` lack, with their classes' numbers."""
    places, joined = number_labels(earlier.classes.tolist(), classes).tolist(), "\0".join(texts)
    return [
        (one.phrase, places[one.owner])
        for one in earlier.prototypes
        if one.typed == typed and not one.guessed and max(re.split(r"\[\w+\]", one.phrase), key=len) not in joined
    ]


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
