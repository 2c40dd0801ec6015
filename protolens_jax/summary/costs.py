"""The difference in rating that goes with each key point, when the others are held equal."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats

from protolens_jax.data.labels import MISSING, as_label, label_key
from protolens_jax.data.ratings import as_ratings
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.inputs import as_column, is_blank

LEVEL = 0.95
_PRIOR_TEXTS = 0.5
"""Each difference is drawn towards zero as if by this many texts. Key points that always come together then share
their difference, and get wide intervals."""
_FEWEST_TO_COMPARE = 3
"""A difference needs this many rated texts with the key point, and as many without."""


class Costs(NamedTuple):
    """Each key point's difference in `stars`, and its interval. All are NaN if there is too little to compare."""

    stars: np.ndarray
    low: np.ndarray
    high: np.ndarray


def read_ratings(values: Any, n_texts: int) -> np.ndarray:
    """Read a rating for each text, as training does. A blank one is NaN."""
    cells = [as_label(cell, "A row") for cell in as_column(values, "ratings")]
    if len(cells) != n_texts:
        raise ProtoLensError(f"There are {n_texts:,} texts but {len(cells):,} ratings.")
    rated = [row for row, cell in enumerate(cells) if not is_blank(cell) and label_key(cell) not in MISSING]
    if not rated:
        raise ProtoLensError("All the ratings are blank.")
    ratings = np.full(n_texts, np.nan)
    ratings[rated] = as_ratings([cells[row] for row in rated])
    if len(rated) < n_texts:
        notify([f"{n_texts - len(rated):,} text(s) have no rating. They are counted, but take no part in the costs."])
    return ratings


def estimate_costs(has_point: sparse.csr_array, ratings: np.ndarray) -> Costs:
    """Regress the ratings on whether each text has each key point, [texts, key points].

    This is a ridge regression, and the intervals are those of its posterior.
    """
    is_rated = ~np.isnan(ratings)
    unknown = np.full(has_point.shape[1], np.nan)
    if len(np.unique(ratings[is_rated])) < 2:
        return Costs(unknown, unknown, unknown)
    design = has_point[is_rated].astype(np.float64)
    deviations = ratings[is_rated] - ratings[is_rated].mean()
    n_rated = len(deviations)

    counts = design.sum(axis=0)
    scatter = (design.T @ design).toarray() - np.outer(counts, counts) / n_rated
    inverse = np.linalg.inv(scatter + _PRIOR_TEXTS * np.eye(len(counts)))
    stars = inverse @ (design.T @ deviations)

    residuals = deviations - design @ stars + counts @ stars / n_rated
    fitted_freedom = len(counts) - _PRIOR_TEXTS * np.trace(inverse)
    freedom = max(n_rated - 1 - fitted_freedom, 1.0)
    variance = residuals @ residuals / freedom
    margins = stats.t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(variance * inverse.diagonal())

    stars = np.where(np.minimum(counts, n_rated - counts) >= _FEWEST_TO_COMPARE, stars, np.nan)
    return Costs(stars, stars - margins, stars + margins)
