"""What a packaged model's `load()` gives."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .errors import ProtoLensError
from .explain.explanation import Explanation
from .explain.explanations import Explainer
from .folder import DESCRIPTION, Folder, read_model
from .review import review_columns
from .routing import in_numpy, routed
from .targets import Rating
from .values import as_texts


class PackagedModel:
    """Its methods take any sequence of strings, and answer as the estimator's do. It pickles as a call to `load`."""

    def __init__(self, path: Path) -> None:
        folder = Folder(path)
        self._model = model = read_model(folder, folder.json(DESCRIPTION))
        self._explainer, self.classes_ = Explainer(routed(model, in_numpy)), model.classes

    def __reduce__(self) -> tuple[Any, ...]:
        return load, ()

    def predict(self, texts: Any) -> Any:
        """Each text's class, its several labels or its rating."""
        return self._model.targets.answers(self._explainer.predictor.logits(as_texts(texts)), self.classes_)

    def predict_proba(self, texts: Any) -> np.ndarray:
        """[texts, classes], in the order of `classes_`."""
        if isinstance(self._model.targets, Rating):
            raise ProtoLensError("This model rates, and has no probabilities. Use predict.")
        return self._model.targets.probabilities(self._explainer.predictor.logits(as_texts(texts)))

    def explain(self, texts: Any, key_words: bool = False) -> Sequence[Explanation]:
        return self._explainer(as_texts(texts), key_words=key_words)

    def assess(self, texts: Any, accuracy: float | None = None) -> dict[str, Any]:
        """Columns by name: `label`, `confidence`, `familiarity` and `needs_review`. For a rating, see the regressor."""
        model, texts = self._model, as_texts(texts)
        return review_columns(model, texts, self._explainer.predictor, accuracy)

    def info(self) -> dict[str, Any]:
        return self._model.info()


@functools.cache
def load() -> PackagedModel:
    """The model of this package. It is read once in each process."""
    return PackagedModel(Path(__file__).parent.parent / "model")
