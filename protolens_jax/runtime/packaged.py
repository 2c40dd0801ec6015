"""What a packaged model's `load()` gives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .cascade import cascade, cascade_stages
from .errors import ProtoLensError
from .explainer import Explainer
from .explanation import Explanation
from .inputs import as_texts
from .model import Model
from .predictor import numpy_predictor
from .review import review_columns
from .targets import Rating


class PackagedModel:
    """A model in a wheel. Its methods answer as the estimator's do, and it pickles as a call to `load`."""

    def __init__(self, model: Model, load: Callable[[], "PackagedModel"]) -> None:
        self._model = model
        self._load = load
        self.classes_ = model.classes
        predictors = [numpy_predictor(stage) for stage in cascade_stages(model)]
        self._explainer = Explainer(cascade(model, predictors))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._load, ()

    def predict(self, texts: Any) -> Any:
        """Each text's class, its several labels or its rating."""
        return self._model.targets.answers(self._explainer.predictor.logits(as_texts(texts)), self.classes_)

    def predict_proba(self, texts: Any) -> np.ndarray:
        """Give the probabilities, [texts, classes], in the order of `classes_`."""
        if isinstance(self._model.targets, Rating):
            raise ProtoLensError("This model rates, and has no probabilities. Use predict.")
        return self._model.targets.probabilities(self._explainer.predictor.logits(as_texts(texts)))

    def explain(self, texts: Any, key_words: bool = False) -> Sequence[Explanation]:
        return self._explainer(as_texts(texts), key_words=key_words)

    def assess(self, texts: Any, accuracy: float | None = None) -> dict[str, Any]:
        """Give the columns `label`, `confidence`, `familiarity` and `needs_review`, as the estimator does."""
        return review_columns(self._model, as_texts(texts), self._explainer.predictor, accuracy)

    def info(self) -> dict[str, Any]:
        return self._model.info()
