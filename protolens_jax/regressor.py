"""ProtoLens as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from protolens_jax.data.ratings import as_ratings
from protolens_jax.estimator import ProtoLens
from protolens_jax.runtime.values import as_column, as_texts


class ProtoLensRegressor(RegressorMixin, ProtoLens):
    """Rates a text. The baseline plus the reasons is the rating, which is then clipped to the scale of training.

    It has the parameters of `ProtoLensClassifier`. Each prototype is of the class "lower" or "higher".
    """

    _rates = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from nothing.

        Args:
            X: Any sequence of strings.
            y: A number for each, or text such as "4 stars", "4,5" or "4/5".
            sample_weight: How much each row counts.
        """
        return self._fit(X, y, sample_weight, rating=True)

    def predict(self, X: Any) -> np.ndarray:
        """Each text's rating."""
        model = self._fitted
        return np.array(model.targets.answers(self._predictor.logits(as_texts(X)), model.classes))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared."""
        scale: Any = self._fitted.targets
        return float(super().score(X, as_ratings(as_column(y, "ratings"), scale), sample_weight))
