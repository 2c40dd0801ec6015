"""Run a model over texts and explain each."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...text.batches import chunks
from ...text.ragged import split
from ..predictor import Predictor
from ..targets import Rating
from .catalogue import Catalogue, Entry
from .explanation import Explanation
from .key_words import with_key_words
from .rating import RatingExplanation, in_units
from .several import SeveralLabelsExplanation
from .terms import Scoring, Shares, stretches_of

_TEXTS_PER_BLOCK, _TERMS_PER_BLOCK = 256, 500_000


class Explainer:
    """`html` draws an explanation in a notebook. Keep an explainer, since making one takes longer than explaining."""

    def __init__(self, predictor: Predictor, html: Callable[[Any], str] | None = None) -> None:
        self.predictor, model = predictor, predictor.model
        entries = [Entry(p.id, p.name, p.typed, p.examples, p.guessed) for p in model.prototypes]
        self.catalogues = {
            reader: Catalogue(
                model.classes.tolist(), reader, entries, model.head, model.targets, model.caveat, html, model.cutter
            )
            for reader in (predictor.reader, "student")
        }
        if isinstance(model.targets, Rating):
            self.catalogues = {reader: in_units(one, model.targets) for reader, one in self.catalogues.items()}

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
        self._model, self._catalogues = explainer.predictor.model, explainer.catalogues
        self._texts, self._rivals = texts, rivals
        self.prediction = explainer.predictor.predict(texts, detail=True)

    def __len__(self) -> int:
        return len(self._texts)

    def _block(self, rows: Sequence[int]) -> list[Explanation]:
        """The explanations of `rows`, whose stretches are found together."""
        model, found = self._model, self.prediction.take(np.array(rows))
        texts, windows, prototypes, cosines, shares = found.matches
        cells, edges = texts * len(model.prototypes) + prototypes, np.searchsorted(texts, np.arange(len(rows) + 1))
        columns = (split(x, edges) for x in (windows, prototypes, shares / np.bincount(cells, shares)[cells], cosines))
        extents = found.extents.astype(np.min_scalar_type(-max(int(found.extents.max()), 0) - 1))
        offsets = split(found.offsets, found.edges)
        kind: type[Explanation] = SeveralLabelsExplanation if model.targets.several else Explanation
        head, logits = self._catalogues["student"].head, found.logits
        directions = model.targets.direction(logits).astype(np.float64)
        if isinstance(model.targets, Rating):
            kind, logits, directions = RatingExplanation, head.logits(found.scores), np.ones((len(rows), 1))
        scorings = list(map(Scoring, logits, found.scores, found.similarity, map(Shares, *columns), extents, offsets))
        explanations = [
            kind(
                self._texts[row],
                scoring,
                self._catalogues[reader],
                None if self._rivals is None else self._rivals[row],
                None,
                direction,
            )
            for row, scoring, reader, direction in zip(rows, scorings, found.readers, directions, strict=True)
        ]
        if self._rivals is not None:
            directions = np.stack([explanation._direction for explanation in explanations])
        for explanation, stretches in zip(explanations, stretches_of(scorings, head, directions), strict=True):
            explanation._stretches = stretches
        return explanations

    @functools.cached_property
    def _sizes(self) -> list[int]:
        return list(np.bincount(self.prediction.matches.texts, minlength=len(self)).tolist())

    def _each(self, rows: range) -> Iterator[Explanation]:
        for block in chunks(
            rows, _TEXTS_PER_BLOCK, _TERMS_PER_BLOCK // len(self._model.classes), self._sizes.__getitem__
        ):
            yield from self._block(block)

    def __iter__(self) -> Iterator[Explanation]:
        return self._each(range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        return list(self._each(rows)) if isinstance(rows, range) else self._block([rows])[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<{len(self):,} explanations>"
