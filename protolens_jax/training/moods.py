"""Decide from the labelled rows whether the classes are moods, and so whether to start from the opinion reader."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.classes import number_labels
from protolens_jax.data.splits import Examples, stratified_order
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.reader.windows import WindowReader, load_window_reader, takes_the_reader
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.moods import COMPLAINT, NEITHER, PRAISE, reader_leads, reader_verdicts
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.cutter import Cutter

GUIDANCE: dict[str, Any] = {
    # The reader's probabilities are raised to this power, since it is less often right on a user's texts than it says.
    "trust": 0.7,
    # The reader begins to be sure of a complaint, a plain fact and praise at the first of these, and is at the second.
    "sure": [[0.6, 0.5, 0.6], [0.85, 0.7, 0.85]],
    # Each then keeps this share. An opinion still matches faintly, and a plain fact matches nothing.
    "kept": [0.3, 0.99, 0.3],
}
"""The constants of `guide_leaning`. A model stores them, so changing one here changes no stored model."""
OPINION_LENGTH = 20
"""The opinion reader does better on a clause that is not cut short. Longer windows than this blur their subjects."""
_FLATTENING = 0.4
"""A smaller power is no more accurate, and lets plain facts match."""
_MOST_MLP_TRUST = 0.6
"""The class MLP's probabilities are raised to at most this power, since it is too sure, above all on new subjects."""
_ROWS_FOR_HALF_TRUST = 64
"""With this many labelled rows, the power is half of that."""
_TEXTS = 120
"""About this many texts are read, the same number of each class, which takes a second."""
_CHARACTERS = 800
"""Only the start of each is read."""
_CLEAR_MOOD = 0.1
"""Moods run from -1 to 1. Some class's mean must lie this far below zero, and another's this far above.

Few texts get the benefit of the doubt, as far as their standard error goes.
"""
_LEAST_RANGE = 0.25
"""Those two means must lie this far apart."""
_MARGIN = 0.1
"""The mood alone may get this share fewer of the texts right than all that the encoder knows of them."""
_ROWS_TO_TELL = 4
"""With fewer rows for each class, nothing shows what tells two classes of one mood apart."""
_NEW_CLASS_MOOD = 0.5
"""A class that an update adds is of complaint or of praise if its mean mood is this far from zero."""


class Reading(NamedTuple):
    """Some labelled texts, each with its class's number, its mean unit vector and its mood."""

    labels: np.ndarray
    vectors: np.ndarray
    moods: np.ndarray

    def class_means(self, n_classes: int) -> np.ndarray:
        """Give each class's mean mood, or zero if it has no text."""
        counts = np.bincount(self.labels, minlength=n_classes)
        return np.bincount(self.labels, self.moods, n_classes) / np.maximum(counts, 1)


def read_some(
    encoder: Pretrained, head: Params, config: Config, rows: Examples, targets: Targets, n_classes: int
) -> Reading:
    order = stratified_order(rows.labels, 0)
    labels = targets.indicators(rows.labels[order], n_classes).argmax(axis=1)
    each = max(_TEXTS // n_classes, _ROWS_TO_TELL)
    chosen = np.concatenate([np.flatnonzero(labels == label)[:each] for label in range(n_classes)])

    cutter = Cutter(length=OPINION_LENGTH, ignore=config.windows.ignore)
    windows = cutter.cut([text[:_CHARACTERS] for text in rows.take(order[chosen]).texts])
    cached = VectorEncoder(cutter, encoder).cached(config.encoder.cache_dir)
    embeddings = normalised(cached.encode(cutter.strings(windows)).astype(np.float32))
    verdicts = reader_verdicts(embeddings, head)

    counts = np.diff(windows.edges)
    firsts = windows.edges[:-1][counts > 0]
    moods = np.add.reduceat(verdicts[:, PRAISE] - verdicts[:, COMPLAINT], firsts) / counts[counts > 0]
    return Reading(labels[chosen][counts > 0], normalised(np.add.reduceat(embeddings, firsts)), moods)


def _accuracy_of_vectors(reading: Reading, n_classes: int) -> float:
    """Score a ridge regression on the whole vectors, with each text left out in turn."""
    vectors = normalised(reading.vectors - reading.vectors.mean(axis=0))
    wanted = np.eye(n_classes)[reading.labels]
    inverse = np.linalg.inv(vectors @ vectors.T + np.eye(len(vectors)))
    left_out = wanted - inverse @ wanted / inverse.diagonal()[:, None]
    return float(np.mean(left_out.argmax(axis=1) == reading.labels))


def _accuracy_of_moods(reading: Reading, means: np.ndarray) -> float:
    nearest = np.abs(reading.moods[:, None] - means).argmin(axis=1)
    return float(np.mean(nearest == reading.labels))


def _by_thirds(means: np.ndarray) -> np.ndarray:
    """The lowest third of the range of the classes' mean moods is complaint, and the highest is praise."""
    return np.digitize(means, np.linspace(means.min(), means.max(), 4)[1:-1])


def moods_of_classes(reading: Reading, n_classes: int) -> np.ndarray | None:
    """Give each class's mood, or None unless the classes run from complaint to praise and differ in little else."""
    means = reading.class_means(n_classes)
    deviations = reading.moods - means[reading.labels]
    standard_error = np.sqrt(deviations.var() * n_classes / max(len(deviations) - n_classes, 1))
    clear = max(_CLEAR_MOOD - standard_error, 0)
    if means.min() >= -clear or means.max() <= clear or np.ptp(means) < _LEAST_RANGE:
        return None
    moods = _by_thirds(means)
    if len(reading.labels) < _ROWS_TO_TELL * n_classes:
        return moods if len(set(moods)) == n_classes else None
    by_chance = 0.5 / np.sqrt(len(reading.labels))
    shortfall = _accuracy_of_vectors(reading, n_classes) - _accuracy_of_moods(reading, means)
    return moods if shortfall <= _MARGIN + by_chance else None


def _mlp_trust(moods: np.ndarray, n_rows: int) -> np.ndarray:
    """Only the class MLP can tell two classes of one mood apart, so with such classes it is trusted fully."""
    if len(set(moods)) < len(moods):
        return np.array(1, np.float32)
    return np.array(_MOST_MLP_TRUST / (1 + math.sqrt(_ROWS_FOR_HALF_TRUST / n_rows)), np.float32)


def _mood_table(moods: np.ndarray) -> np.ndarray:
    """Give a one-hot row for the mood of each class, and a last one for being neutral."""
    return np.eye(3, dtype=np.float32)[[*moods, NEITHER]]


def _as_params(reader: WindowReader, moods: np.ndarray, n_rows: int) -> Params:
    constants = {name: np.array(value, np.float32) for name, value in GUIDANCE.items()}
    of_the_rows = {"moods": _mood_table(moods), "mlp_trust": _mlp_trust(moods, n_rows)}
    return constants | reader.head | {"mood_axes": reader.mood_axes} | of_the_rows


def add_flattening(space: Params) -> Params:
    """Flatten the leanings from here on, if the reader leads. The class MLP and the choice of phrases come first."""
    if not reader_leads(space):
        return space
    return space | {"reader": space["reader"] | {"flattening": np.array(_FLATTENING, np.float32)}}


def choose_reader(
    config: Config, encoder: Pretrained, weights: Path, rows: Examples, targets: Targets, n_classes: int
) -> tuple[Pretrained, Params | None]:
    """Give the encoder to train on and, if that is the reader with these `weights`, `params["reader"]`."""
    if not (config.model.adapter and takes_the_reader(encoder)) or targets.several:
        return encoder, None
    reader = load_window_reader(encoder, weights)
    reading = read_some(reader.encoder, reader.head, config, rows, targets, n_classes)
    moods = moods_of_classes(reading, n_classes)
    if moods is None:
        return encoder, None
    return reader.encoder, _as_params(reader, moods, len(rows))


def inherit_reader(
    config: Config, encoder: Pretrained, earlier: Model, rows: Examples, classes: np.ndarray
) -> Params | None:
    """Keep an earlier model's reader, if it has one. Its classes keep their moods, and new ones get their rows'."""
    if "reader" not in earlier.params:
        return None
    before = {name: array for name, array in earlier.params["reader"].items() if name != "flattening"}
    moods = np.full(len(classes), NEITHER)
    if len(classes) > len(earlier.classes):
        reading = read_some(encoder, before, config, rows, earlier.targets, len(classes))
        moods = np.digitize(reading.class_means(len(classes)), [-_NEW_CLASS_MOOD, _NEW_CLASS_MOOD])
    moods[number_labels(earlier.classes.tolist(), classes)] = before["moods"][:-1].argmax(axis=1)
    mlp_trust = np.maximum(before["mlp_trust"], _mlp_trust(moods, len(rows)))
    return before | {"moods": _mood_table(moods), "mlp_trust": np.asarray(mlp_trust)}
