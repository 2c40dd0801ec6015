"""Ratings as people write them, and the scale that they lie on."""

import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax.runtime.errors import ProtoLensError, listing
from protolens_jax.runtime.targets import Rating
from protolens_jax.runtime.visible import one_line

_RATING_NUMBER = r"[-+]?\d{1,9}(?:\.\d+|,(?:\d{1,2}|\d{4,}))?(?!\d)"
_OUT_OF = r"(?:/|out of|of|von|sur|de|su|av|van|af|z|из)"
_WRITTEN = re.compile(
    rf"(?:\D*[\s(:\[])?(?P<number>{_RATING_NUMBER})"
    rf"(?:[ -]?[^\W\d]*\s?{_OUT_OF}\s?(?P<top>{_RATING_NUMBER}))?(?![^\W\d]\b)\D*",
    re.IGNORECASE,
)
"""One number, perhaps with the top of its scale, and any words around them: "Rated 4 out of 5", "5 - Very good"."""
_LONGEST_RATING = 60
"""A cell with more characters is a sentence, and not a rating."""
_STARS = re.compile("(?:[\u2605\u2b50*]\ufe0f?)+\u2606*")
_MOST_STEPS = 11
"""A scale has at most this many steps, as 0 to 10 does."""
_FEWEST_TO_COMPARE = 5
"""Fewer ratings than this cannot show that one of them is far off the scale."""
_SPREAD = 8.0
"""The range of the labels that the network sees, which suits the size of its weights."""


def _read_decimal(written: str | None) -> float | None:
    return float(written.replace(",", ".")) if written else None


def _read_rating(label: Any) -> tuple[float, float | None] | None:
    """The number, and any top of the scale that is written with it."""
    if isinstance(label, numbers.Real) and not isinstance(label, bool):
        return (float(label), None) if np.isfinite(float(label)) else None
    if not isinstance(label, str):
        return None
    label = label.strip()
    if _STARS.fullmatch(label):
        return float(len(re.sub("[\u2606\ufe0f]", "", label))), None
    found = _WRITTEN.fullmatch(" ".join(label.split())) if len(label) <= _LONGEST_RATING else None
    if not found:
        return None
    number = _read_decimal(found["number"])
    top = _read_decimal(found["top"])
    if number is None or (top and number > top):
        return None
    return number, top


def as_ratings(labels: Any, scale: Rating | None = None) -> np.ndarray:
    """Read each label as a number. With the `scale` of a model, a rating that lies far outside it is refused."""
    if not isinstance(labels, list):
        raise ProtoLensError("A rating is one number for each text, and these are a matrix.")
    read = {label: _read_rating(label) for label in labels}
    if odd := [one_line(label, 40) for label, found in read.items() if found is None]:
        raise ProtoLensError(f"These are not ratings: {listing(odd)}. Write each as a number, such as 4 or 4.5.")
    values = {label: found[0] for label, found in read.items() if found}
    tops = {found[1] for found in read.values() if found and found[1]}
    if len(tops) > 1:
        raise ProtoLensError(f"The ratings are on different scales, out of {listing(sorted(tops))}. Use one.")
    ratings = np.array([values[label] for label in labels])
    _refuse_strays(ratings, scale)
    return ratings


def _refuse_strays(ratings: np.ndarray, scale: Rating | None) -> None:
    """Refuse a rating far outside a scale of a few steps. It is a total, or a code for "no answer"."""
    if len(ratings) < _FEWEST_TO_COMPARE and scale is None:
        return
    if scale:
        low, high = scale.low, scale.high
        reach = 1.5 * (high - low)
    else:
        ordered = np.sort(ratings)
        spare = len(ratings) // 10 + 1
        low, high = ordered[spare], ordered[-1 - spare]
        # Most ratings can lie on one or two steps, and the scale still has five or ten.
        least_range = min(abs(high), 4.0)
        reach = 3 * max(high - low, least_range)
    strays = np.abs(ratings - (low + high) / 2) > reach
    if strays.any() and reach and (scale or len(np.unique(ratings[~strays])) <= _MOST_STEPS):
        if scale is None:
            low = ratings[~strays].min()
            high = ratings[~strays].max()
        raise ProtoLensError(
            f"The ratings run from {low:g} to {high:g}, but not {listing(np.unique(ratings[strays]).tolist())}. "
            "Correct or remove those rows."
        )


def scale_of(ratings: np.ndarray, earlier: Rating | None = None) -> Rating:
    """Choose the scale. Its centre is the middle and not the mean, so that mild praise still counts as praise.

    An `earlier` scale keeps its units, and grows to hold these ratings.
    """
    if earlier is not None:
        return Rating(
            earlier.centre,
            earlier.unit,
            float(ratings.min(initial=earlier.low)),
            float(ratings.max(initial=earlier.high)),
        )
    if len(np.unique(ratings)) < 2:
        raise ProtoLensError("Training needs at least two different ratings.")
    low, high = np.quantile(ratings, [0.02, 0.98]).tolist()
    if low == high:
        low = float(ratings.min())
        high = float(ratings.max())
    return Rating((low + high) / 2, (high - low) / _SPREAD, float(ratings.min()), float(ratings.max()))


def scale_notices(classes: Sequence[Any]) -> list[str]:
    values = []
    for name in classes:
        value, top = _read_rating(name) or (None, None)
        if value is not None and (top or not str(name)[0].isalpha()):
            values.append(value)
    if len(values) < max(len(classes), 3):
        return []
    plain = all(str(name).isdigit() for name in classes)
    if plain and (min(values), max(values)) not in ((1, 5), (1, 7), (1, 10), (0, 10)):
        return []
    return [
        "The labels look like a scale, and classes have no order. If they are ratings, train with --rating, or in "
        "Python with ProtoLensRegressor."
    ]
