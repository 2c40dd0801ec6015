"""Measure the axes of a window's subject. They are never trained."""

import numpy as np

from protolens_jax.model.space import subject_width
from protolens_jax.runtime import moods
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.tensors import Params

_MEASURED_WINDOWS = 30_000
"""The subjects' axes are measured on about this many."""
_PRAISE_WEIGHT = 0.15
"""Praise counts this much there, beside a complaint. Complaints are about many more things, and need more axes."""


def _opinion_weights(embeddings: np.ndarray, reader: Params) -> np.ndarray:
    """Weigh windows by the opinion that they hold, with a mean of one. No axis is then spent on what never matches."""
    verdicts = moods.reader_verdicts(normalised(embeddings), reader)
    weights = verdicts[:, moods.COMPLAINT] + _PRAISE_WEIGHT * verdicts[:, moods.PRAISE]
    return weights / weights.mean()


def subject_axes(embeddings: np.ndarray, n_classes: int, reader: Params | None = None) -> Params:
    """Measure the `centre`, and the `whitening` to principal axes of equal variance. Few windows give shrunken axes."""
    some = embeddings[:: len(embeddings) // _MEASURED_WINDOWS + 1].astype(np.float32)
    centre = some.mean(axis=0)
    dim = some.shape[1]
    x = normalised(some - centre)
    if reader is not None:
        x -= x @ reader["mood_axes"] @ reader["mood_axes"].T  # What the reader adds is no part of a subject.
        x *= np.sqrt(_opinion_weights(some, reader))[:, None]
    # A spread that is the same along every axis counts as much as one window for each dimension.
    variances, axes = np.linalg.eigh((x.T @ x + np.eye(dim)) / (len(x) + dim))
    top = slice(None, -subject_width(dim, n_classes) - 1, -1)
    return {"centre": centre, "whitening": (axes[:, top] / np.sqrt(variances[top])).astype(np.float32)}
