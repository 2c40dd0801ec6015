"""Run a model over texts, and explain each."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..text.chunks import chunks
from .explanation import Explanation
from .key_words import with_key_words
from .model_parts import ModelParts
from .predictor import Predictor
from .reasons import reason_arrays, split_by_text
from .targets import Rating

_TEXTS_PER_BLOCK = 256
"""Explanations are built this many at a time, which spreads NumPy's overhead."""
_TERMS_PER_BLOCK = 500_000
"""A block has at most this many pairs of a match and a class, which bounds its memory."""


class Explainer:
    """Explains texts with one model. Keep it for the next call, since making one takes longer than explaining.

    `html` draws an explanation in a notebook.
    """

    def __init__(self, predictor: Predictor, html: Callable[[Any], str] | None = None) -> None:
        self.predictor = predictor
        self.parts = {reader: ModelParts.of(predictor.model, reader, html) for reader in (predictor.reader, "student")}

    def __call__(
        self, texts: Sequence[str], *, key_words: bool = False, rivals: Sequence[Any] | None = None
    ) -> Sequence[Explanation]:
        explanations = Explanations(self, texts, rivals)
        return with_key_words(self.predictor, explanations) if key_words else explanations


class Explanations(Sequence[Explanation]):
    """The explanations of `texts`. They are held as one `prediction`, and become objects when read.

    `rivals` name a class to compare each prediction with, such as the true one.
    """

    def __init__(self, explainer: Explainer, texts: Sequence[str], rivals: Sequence[Any] | None = None) -> None:
        self._model = explainer.predictor.model
        self._parts = explainer.parts
        self._texts = texts
        self._rivals = rivals
        self.prediction = explainer.predictor.predict(texts, detail=True)

    def __len__(self) -> int:
        return len(self._texts)

    def _explain_block(self, rows: Sequence[int]) -> list[Explanation]:
        """Explain these rows together, which is far faster than one at a time."""
        prediction = self.prediction.take(np.array(rows))
        parts = [self._parts[reader] for reader in prediction.readers]
        head, classes = parts[0].head, parts[0].classes
        if isinstance(self._model.targets, Rating):  # Its explanations are in the rating's own units.
            prediction = prediction._replace(logits=head.logits(prediction.scores))
        rivals = [None if self._rivals is None else self._rivals[row] for row in rows]
        verdicts = self._model.targets.verdicts(prediction.logits, classes, rivals)
        scorings = split_by_text(prediction)
        stretches = reason_arrays(scorings, head, np.stack([verdict.direction for verdict in verdicts]))
        return [
            Explanation(self._texts[row], scorings[at], parts[at], verdicts[at], stretches=stretches[at])
            for at, row in enumerate(rows)
        ]

    @functools.cached_property
    def _sizes(self) -> list[int]:
        return list(np.bincount(self.prediction.matches.texts, minlength=len(self)).tolist())

    def _explain_rows(self, rows: range) -> Iterator[Explanation]:
        most_matches = _TERMS_PER_BLOCK // len(self._model.classes)
        for block in chunks(rows, _TEXTS_PER_BLOCK, most_matches, self._sizes.__getitem__):
            yield from self._explain_block(block)

    def __iter__(self) -> Iterator[Explanation]:
        return self._explain_rows(range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, range):
            return list(self._explain_rows(rows))
        return self._explain_block([rows])[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<{len(self):,} explanations>"
