"""Phrases as rows to train on: typed ones, and those of an earlier model."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from protolens_jax.data.classes import number_labels
from protolens_jax.data.splits import Examples, Origin
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Targets

_MOST_REHEARSED = 2000
"""An absent class gets at most this many rows, since they only repeat a few phrases."""


def add_rehearsal_rows(train: Examples, earlier: Model, classes: np.ndarray) -> Examples:
    """Add the earlier model's phrases as rows of each class that `train` lacks, as often as it used to occur."""
    places = number_labels(earlier.classes.tolist(), classes)
    present = set(train.classes().tolist())
    counts = np.array(earlier.provenance.class_rows or np.ones(len(places)))
    texts: list[str] = []
    labels: list[int] = []
    for owner, place in enumerate(places.tolist()):
        phrases = [e.text for prototype in earlier.prototypes if prototype.owner == owner for e in prototype.examples]
        if place not in present and phrases:
            usual_rows = round(len(train) * counts[owner] / counts.sum())
            rows = min(max(usual_rows, len(phrases)), _MOST_REHEARSED)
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
    places = number_labels(earlier.classes.tolist(), classes).tolist()
    joined = "\0".join(texts)
    phrases = []
    for prototype in earlier.prototypes:
        longest_unmasked = max(re.split(r"\[\w+\]", prototype.phrase), key=len)
        if prototype.typed == typed and not prototype.guessed and longest_unmasked not in joined:
            phrases.append((prototype.phrase, places[prototype.owner]))
    return phrases
