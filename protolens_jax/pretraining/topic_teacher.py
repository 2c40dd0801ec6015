"""The topic reader's teacher: a larger encoder, with a linear map that the written points have taught."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.special import expit

from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.pretraining.topic_sentences import Point
from protolens_jax.reader.reader import CUTTER
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.text.ragged import split

_WORDING_POWER = -0.5
"""Directions along which the wordings of a point differ are shrunk by this power of their variance."""
_POINT_POWER = 0.25
"""Those along which points differ are stretched by this. With more, points that nobody wrote run together."""
_FLOOR = 1.5
"""This many times the mean variance is added to each, since the points are few."""
_PLAINLY = 0.58
"""A clause that has about this cosine with a written point makes that point."""
_BLUR = 0.04
_PULL = 0.8


def _encode(encoder: Pretrained, texts: Sequence[str], cache: Path) -> np.ndarray:
    return normalised(VectorEncoder(CUTTER, encoder).cached(str(cache)).encode(list(texts)).astype(np.float32))


def _scaled_axes(vectors: np.ndarray, power: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    return np.asarray(axes * (variances + _FLOOR * variances.mean()) ** power)


def _draw_to_points(vectors: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move each vector towards its nearest point, if it plainly makes that point."""
    cosines = vectors @ points.T
    pull = _PULL * expit((cosines.max(axis=1) - _PLAINLY) / _BLUR)
    return normalised(vectors + pull[:, None] * points[cosines.argmax(axis=1)])


def teach_vectors(
    teacher: Pretrained, student: Pretrained, points: Sequence[Point], texts: Sequence[str], cache: Path
) -> tuple[np.ndarray, np.ndarray]:
    """Give the unit vector that the `student` should have for each of the `texts`, and for each of the `points`.

    They are turned to lie near the student's own.
    """
    wordings = _encode(teacher, [wording for point in points for wording in point.wordings], cache)
    centre = wordings.mean(axis=0)
    of_points = split(wordings - centre, np.cumsum([0, *(len(point.wordings) for point in points)]))
    shrinking = _scaled_axes(np.vstack([own - own.mean(axis=0) for own in of_points]), _WORDING_POWER)
    centres = np.array([normalised(own @ shrinking).mean(axis=0) for own in of_points])
    stretching = _scaled_axes(centres, _POINT_POWER)

    vectors = normalised((_encode(teacher, texts, cache) - centre) @ shrinking @ stretching)
    main_axes = np.linalg.eigh(vectors.T @ vectors)[1][:, -student.architecture.dim :]
    centres = normalised(centres @ stretching @ main_axes)
    vectors = _draw_to_points(normalised(vectors @ main_axes), centres)
    rotation, _ = orthogonal_procrustes(vectors, _encode(student, texts, cache))
    return (vectors @ rotation).astype(np.float32), (centres @ rotation).astype(np.float32)
