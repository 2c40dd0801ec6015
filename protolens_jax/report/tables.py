"""Predictions and their reasons as rows of a table."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow

from protolens_jax.config import Config, DataConfig
from protolens_jax.data.labels import NO_SEPARATOR
from protolens_jax.data.tables import Record
from protolens_jax.data.writing import ending_of
from protolens_jax.runtime.display import Explained, account_of
from protolens_jax.runtime.explanation import Explainer, Explanation, Explanations
from protolens_jax.runtime.review import assess, review_thresholds
from protolens_jax.runtime.targets import Rating

REASON_COLUMNS = (
    "text", "predicted_label", "probability", "compared_with", "rank", "reason", "support", "start", "end",
    "key_words", "prototype", "phrase", "similarity",
)  # fmt: skip


def reason_rows(explanation: Explained) -> Iterator[list[Any]]:
    """Rows of `REASON_COLUMNS`. With the weaker reasons and the baseline, a label's supports give its margin."""
    for view in explanation.views:
        summary = account_of(view)
        verdict = [view.text, view.label, None if view.scale else round(view.probabilities[view.label], 6), view.rival]
        for rank, r in enumerate(summary.rows, 1):
            words = ", ".join(word.text for word in r.key_words)
            yield [
                *verdict,
                rank,
                r.text,
                round(r.support, 4),
                r.start,
                r.end,
                words,
                r.prototype,
                r.phrase,
                round(r.similarity, 4),
            ]
        rest = {f"({summary.unlisted} weaker)": summary.rest} if summary.unlisted else {}
        rest |= {"(baseline)": summary.baseline} | ({"(clipped)": summary.clipped} if summary.clipped else {})
        for name, support in rest.items():
            yield [*verdict, None, name, round(support, 4), *[None] * 6]


def label_cell(label: Any, model_data: DataConfig, out: Path | None) -> Any:
    """A label for a table. Several stay a list where the format has lists, and are otherwise joined."""
    if not isinstance(label, list) or (out is not None and out.suffix.lower() in (".jsonl", ".parquet")):
        return label
    separator = model_data.label_separator
    return ("," if separator in ("", NO_SEPARATOR) else separator).join(map(str, label))


class PredictionColumns:
    """The columns that `predict` adds, with their Arrow types. None is text."""

    def __init__(
        self, explainer: Explainer, out: Path | None, *, reasons: int, review: bool, accuracy: float | None
    ) -> None:
        model = explainer.predictor.model
        self._explainer, self._model, self._reasons, self._out = explainer, model, reasons, out
        self._thresholds = review_thresholds(model, accuracy) if review or accuracy is not None else None
        number, label = pyarrow.float64(), pyarrow.from_numpy_dtype(model.classes.dtype)
        self.types = {"predicted_label": pyarrow.list_(label) if model.targets.several else label}
        self.types |= {f"probability_{name}": number for name in model.classes.tolist()}
        self._rates = isinstance(model.targets, Rating)
        self.types = {"predicted_rating": number} if self._rates else self.types
        if self._thresholds:
            self.types |= {} if self._rates else {"confidence": number}
            self.types |= {"familiarity": number, "needs_review": pyarrow.bool_()}
        for n in range(1, self._reasons + 1):
            self.types |= {f"reason_{n}": None, f"reason_{n}_support": number, f"reason_{n}_phrase": None}
            self.types |= {f"reason_{n}_label": label} if model.targets.several else {}

    def _reason_cells(self, explanation: Explanation) -> list[Any]:
        """With several labels, every label's strongest reason comes before any label's second."""
        views = [view for view in explanation.views if self._rates or view.label in explanation.logits]
        ranks = itertools.zip_longest(*(view.reasons[: self._reasons] for view in views))
        pairs = [(view, r) for rank in ranks for view, r in zip(views, rank, strict=True) if r][: self._reasons]
        width = 4 if self._model.targets.several else 3
        cells = [x for view, r in pairs for x in (r.text, round(r.support, 4), r.phrase, view.label)[:width]]
        return cells + [None] * (width * self._reasons - len(cells))

    def _cells(self, texts: Sequence[str]) -> Iterator[list[Any]]:
        model, targets = self._model, self._model.targets
        explanations = Explanations(self._explainer, texts) if self._reasons else None
        found = explanations.prediction if explanations else self._explainer.predictor.predict(texts)
        labels = targets.named(targets.decide(found.logits), model.classes)
        review, table = (
            assess(self._explainer.predictor, texts, found, self._thresholds) if self._thresholds else None,
            Config.of(model.settings).data,
        )
        each = iter(explanations or ())
        for at, probabilities in enumerate(targets.probabilities(found.logits).round(6).tolist()):
            cells = [label_cell(labels[at], table, self._out), *probabilities * (not self._rates)]
            if review:
                cells += [round(float(x[at]), 6) for x in (review.confidence, review.familiarity)[self._rates :]]
                cells.append(bool(review.needs_review[at]))
            yield cells + (self._reason_cells(next(each)) if explanations else [])

    def rows(self, records: Sequence[Record]) -> list[list[Any]]:
        """Each record's cells and ours. A blank text keeps its row, gets no prediction and needs review."""
        found = self._cells([record.text for record in records if record.text])
        styled = self._out is not None and ending_of(self._out) == ".xlsx"
        blank = [name == "needs_review" or None for name in self.types]
        return [[*(r.styled() if styled else r.cells), *(next(found) if r.text else blank)] for r in records]
