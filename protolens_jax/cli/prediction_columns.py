"""The columns that `protolens predict` adds to a table. A worker imports this, so it imports little."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from protolens_jax.config.config import Config
from protolens_jax.inference.predictors import explainer_of, predictor_of
from protolens_jax.report.tables import label_cell
from protolens_jax.runtime.display import Explained
from protolens_jax.runtime.explainer import Explanations
from protolens_jax.runtime.explanation import Explanation
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.records import Reason
from protolens_jax.runtime.review import assess, review_thresholds
from protolens_jax.runtime.targets import Rating


def _reasons_by_rank(views: Sequence[Explained]) -> Iterator[tuple[Any, Reason]]:
    """Yield labels with their reasons. Every label's strongest reason comes before any label's second."""
    for of_one_rank in itertools.zip_longest(*(view.reasons for view in views)):
        for view, reason in zip(views, of_one_rank, strict=True):
            if reason is not None:
                yield view.label, reason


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
            if not self._rates:
                kinds["confidence"] = "number"
            kinds |= {"familiarity": "number", "needs_review": "flag"}
        for n in range(1, self._reasons + 1):
            kinds |= {f"reason_{n}": "text", f"reason_{n}_support": "number", f"reason_{n}_phrase": "text"}
            if model.targets.several:
                kinds[f"reason_{n}_label"] = "label"
        return kinds

    def arrow_types(self) -> list[Any]:
        """Give each column's type in Parquet. None is text."""
        import pyarrow

        label = pyarrow.from_numpy_dtype(self._model.classes.dtype)
        types = {"label": label, "labels": pyarrow.list_(label), "number": pyarrow.float64(), "flag": pyarrow.bool_()}
        return [types.get(kind) for kind in self._kinds().values()]

    def _reason_cells(self, explanation: Explanation) -> list[Any]:
        """Give the cells of a text's reasons. Those that it lacks are empty."""
        several = self._model.targets.several
        views = [view for view in explanation.views if self._rates or view.label in explanation.logits]
        cells: list[Any] = []
        for label, reason in itertools.islice(_reasons_by_rank(views), self._reasons):
            cells += [reason.text, round(reason.support, 4), reason.phrase]
            if several:
                cells.append(label)
        n_cells = self._reasons * (4 if several else 3)
        return cells + [None] * (n_cells - len(cells))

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
        columns = self._columns(filled) if filled else []
        rows = zip(*columns, strict=True)
        blank_row = [True if name == "needs_review" else None for name in self.names]
        return [next(rows) if text else blank_row for text in texts]
