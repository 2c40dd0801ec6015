"""The columns that `protolens predict` adds to a table. A worker imports this, so it imports little."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from protolens_jax.config.config import Config
from protolens_jax.inference.predictors import explainer_of, predictor_of
from protolens_jax.report.tables import label_cell
from protolens_jax.runtime.explainer import Explanations
from protolens_jax.runtime.explanation import Explanation
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.review import assess, review_thresholds
from protolens_jax.runtime.targets import Rating


class PredictionColumns:
    """Names the columns, and works out their cells."""

    def __init__(self, model: Model, out: Path | None, reasons: int, *, review: bool, accuracy: float | None) -> None:
        self._model = model
        self._out = out
        self._reasons = reasons
        self._rates = isinstance(model.targets, Rating)
        self._thresholds = review_thresholds(model, accuracy) if review or accuracy is not None else None
        self.names = list(self._kinds())
        self._explainer = explainer_of(predictor_of(model))

    def _kinds(self) -> dict[str, str]:
        """Name the columns, each with the kind of its cells."""
        model = self._model
        if self._rates:
            kinds = {"predicted_rating": "number"}
        else:
            kinds = {"predicted_label": "labels" if model.targets.several else "label"}
            kinds |= {f"probability_{name}": "number" for name in model.classes.tolist()}
        if self._thresholds:
            kinds |= {} if self._rates else {"confidence": "number"}
            kinds |= {"familiarity": "number", "needs_review": "flag"}
        for n in range(1, self._reasons + 1):
            kinds |= {f"reason_{n}": "text", f"reason_{n}_support": "number", f"reason_{n}_phrase": "text"}
            kinds |= {f"reason_{n}_label": "label"} if model.targets.several else {}
        return kinds

    def arrow_types(self) -> list[Any]:
        """Give each column's type in Parquet. None is text."""
        import pyarrow

        label = pyarrow.from_numpy_dtype(self._model.classes.dtype)
        types = {"label": label, "labels": pyarrow.list_(label), "number": pyarrow.float64(), "flag": pyarrow.bool_()}
        return [types.get(kind) for kind in self._kinds().values()]

    def _reason_cells(self, explanation: Explanation) -> list[Any]:
        """With several labels, every label's strongest reason comes before any label's second."""
        views = [view for view in explanation.views if self._rates or view.label in explanation.logits]
        ranks = itertools.zip_longest(*(view.reasons[: self._reasons] for view in views))
        pairs = [(view, r) for rank in ranks for view, r in zip(views, rank, strict=True) if r][: self._reasons]
        width = 4 if self._model.targets.several else 3
        cells = [x for view, r in pairs for x in (r.text, round(r.support, 4), r.phrase, view.label)[:width]]
        return cells + [None] * (width * self._reasons - len(cells))

    def _columns(self, texts: Sequence[str]) -> list[Sequence[Any]]:
        model, targets = self._model, self._model.targets
        predictor = self._explainer.predictor
        explanations = Explanations(self._explainer, texts) if self._reasons else None
        found = explanations.prediction if explanations else predictor.predict(texts)

        table_settings = Config.of(model.settings).data
        labels = targets.named(targets.decide(found.logits), model.classes)
        columns: list[Sequence[Any]] = [[label_cell(label, table_settings, self._out) for label in labels]]
        if not self._rates:
            columns += targets.probabilities(found.logits).round(6).T.tolist()
        if self._thresholds:
            review = assess(predictor, texts, found, self._thresholds)
            measures = [review.familiarity] if self._rates else [review.confidence, review.familiarity]
            columns += [[round(value, 6) for value in measure.tolist()] for measure in measures]
            columns.append(review.needs_review.tolist())
        if explanations:
            columns += zip(*map(self._reason_cells, explanations), strict=True)
        return columns

    def cells(self, texts: Sequence[str]) -> list[Sequence[Any]]:
        """Give each text's cells. A blank text gets no prediction, and needs review."""
        filled = [text for text in texts if text]
        rows = zip(*self._columns(filled) if filled else (), strict=True)
        blank = [name == "needs_review" or None for name in self.names]
        return [next(rows) if text else blank for text in texts]
