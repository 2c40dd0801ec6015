"""The explanation of a rating, in the rating's own units."""

import dataclasses
import functools
from typing import Any

import numpy as np

from ..heads import Linear, LinearHead
from ..targets import Rating
from .catalogue import Catalogue
from .explanation import Explanation


def in_units(catalogue: Catalogue, scale: Rating) -> Catalogue:
    """With one class, "rating", whose logit is the rating before any clipping."""
    (kernel, bias, mean_score), (weights, offset) = catalogue.summary, scale.output(2)
    head = LinearHead(Linear(kernel @ weights[:, None], bias @ weights[:, None] + offset, mean_score))
    return dataclasses.replace(catalogue, classes=["rating"], head=head)


class RatingExplanation(Explanation):
    """`baseline["rating"]`, each reason's `support` and `clipped` add up to `rating`, which `label` repeats."""

    def _decide(self, direction: np.ndarray, rival: Any) -> np.ndarray:
        self.scale = scale = self._catalogue.targets
        assert isinstance(scale, Rating)
        total = float(self._scoring.logits[0])
        self.label = self.rating = min(max(total, scale.low), scale.high)
        self.clipped, self.runner_up, self.rival = self.rating - total, None, None
        return np.ones(1)

    @functools.cached_property
    def probabilities(self) -> dict[Any, float]:
        return {}

    def to_dict(self, *, compact: bool = False) -> dict[str, Any]:
        """It adds `rating` and `clipped`."""
        return super().to_dict(compact=compact) | {"rating": self.rating, "clipped": self.clipped}

    def __repr__(self) -> str:
        return f"Explanation(rating={self.rating:.2f})"
