"""Subjects that many texts raise, and that neither a prototype nor the training texts cover."""

import numpy as np

from protolens_jax.runtime.space import normalised

KNOWN = 0.6
"""A window whose subject has this cosine with a known one is nothing new."""
_ALIKE, _MEMBER, _MARGIN = 0.5, 0.55, 0.1
_MOST_WINDOWS, _MOST_SUBJECTS, _TRIES = 6000, 10, 40
_FEWEST_TEXTS, _LEAST_SHARE = 5, 0.005


def members(subjects: np.ndarray, known: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each window's emerging subject, or -1, and its cosine with that. `known` is its cosine with any other."""
    cosines = np.column_stack([np.maximum(known + _MARGIN, _MEMBER), subjects @ centres.T])
    return cosines.argmax(axis=1) - 1, cosines.max(axis=1)


def find_centres(subjects: np.ndarray, known: np.ndarray, rows: np.ndarray, n_texts: int) -> np.ndarray:
    """The densest places among windows that are new, [E, S]. `rows` are their texts, out of `n_texts`."""
    newest = np.argsort(known, kind="stable")[:_MOST_WINDOWS]
    alike = (subjects[newest] @ subjects[newest].T) >= _ALIKE
    density, free, centres = alike.sum(axis=1), np.ones(len(subjects), bool), subjects[:0]
    sizes: list[int] = []
    for _ in range(min(_TRIES, len(newest))):
        seed = int(density.argmax())
        own = newest[alike[seed] & free[newest]]
        for _ in range(3):
            centre = normalised(subjects[own].sum(axis=0, keepdims=True))
            own = np.flatnonzero(free & (members(subjects, known, centre)[0] == 0))
        if (size := len(np.unique(rows[own]))) >= max(_FEWEST_TEXTS, _LEAST_SHARE * n_texts):
            centres, sizes = np.vstack([centres, centre]), [*sizes, size]
            free[own] = False
        density[alike[seed] | ~free[newest]] = 0
    return centres[np.argsort(sizes)[::-1][:_MOST_SUBJECTS]] if sizes else centres
