"""`protolens predict`."""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow

from protolens_jax.cli.inputs import data_config, in_chunks, open_model, open_table
from protolens_jax.cli.outputs import check_output, label_cell, write_rows
from protolens_jax.cli.shell import say
from protolens_jax.data.tables import Record
from protolens_jax.data.writing import check_fits, ending_of
from protolens_jax.predicting import explainer_of, predictor_of
from protolens_jax.runtime.errors import ProtoLensError, give, listing
from protolens_jax.runtime.explain.explanation import Explanation
from protolens_jax.runtime.explain.explanations import Explanations
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.review import assess, review_bar
from protolens_jax.runtime.targets import Rating

_MOST_REASONS = 20


class _Columns:
    """The columns that `predict` adds, with their Arrow types. None is text."""

    def __init__(self, model: Model, arguments: argparse.Namespace) -> None:
        self._model, self._reasons, self._out = model, arguments.reasons, arguments.out
        self._explainer = explainer_of(predictor_of(model))
        self._bar = (
            review_bar(model, arguments.accuracy) if arguments.review or arguments.accuracy is not None else None
        )
        number, label = pyarrow.float64(), pyarrow.from_numpy_dtype(model.classes.dtype)
        self.types = {"predicted_label": pyarrow.list_(label) if model.targets.several else label}
        self.types |= {f"probability_{name}": number for name in model.classes.tolist()}
        self._rates = isinstance(model.targets, Rating)
        self.types = {"predicted_rating": number} if self._rates else self.types
        if self._bar:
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
        review, table = assess(model, texts, found, self._bar) if self._bar else None, data_config(model)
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


def predict(arguments: argparse.Namespace) -> None:
    check_output(arguments.out, arguments.data)
    if not 0 <= arguments.reasons <= _MOST_REASONS:
        raise ProtoLensError(
            f"--reasons must be from 0 to {_MOST_REASONS}, not {arguments.reasons}. For all, use explain."
        )
    model = open_model(arguments)
    table, added = open_table(arguments.data, arguments, data_config(model)), _Columns(model, arguments)
    if taken := [name for name in added.types if name in table.names]:
        raise ProtoLensError(f"{table.path} already has the columns {listing(taken)}. Rename or remove them first.")
    give([model.caveat] if arguments.reasons and model.caveat else [])
    names, total = [*table.names, *added.types], table.check()
    if arguments.out is not None:
        check_fits(arguments.out, names, ((record.number, record.cells) for record in table.records(notices=False)))
    chunks = map(added.rows, in_chunks(table.records(notices=False), total, model, lambda record: len(record.text)))
    types = table.types() if arguments.out and ending_of(arguments.out) == ".parquet" else [None] * len(table.names)
    write_rows(arguments.out, names, chunks, types=[*types, *added.types.values()], verbatim=arguments.verbatim)
    if arguments.out is not None:
        say(f"Wrote {total:,} rows to {arguments.out}.")
