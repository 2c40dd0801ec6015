"""Run a model over texts and explain each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax.explain.catalogue import Catalogue, Entry
from protolens_jax.explain.explanation import Explanation, Scoring
from protolens_jax.explain.key_words import with_key_words
from protolens_jax.explain.several import SeveralLabelsExplanation
from protolens_jax.explain.terms import Shares
from protolens_jax.records import Prototype
from protolens_jax.trained import TrainedModel


def prototypes_of(model: TrainedModel) -> list[Prototype]:
    classes = model.classes.tolist()
    return [
        Prototype(
            card.id,
            classes[card.owner],
            dict(zip(classes, weights, strict=True)),
            card.examples,
            card.usage,
            card.name,
            card.typed,
            card.n_texts,
        )
        for card, weights in zip(model.cards, model.summary.kernel.tolist(), strict=True)
    ]


def _catalogue(model: TrainedModel) -> Catalogue:
    entries = [Entry(card.id, card.name, card.typed, card.examples) for card in model.cards]
    return Catalogue(model.classes.tolist(), model.encoder.reader, entries, model.head, model.targets)


def _runs(shares: Shares, closest: np.ndarray) -> np.ndarray:
    """Each run of neighbouring windows that a prototype scored, or its closest window if it scored none."""
    order = np.lexsort((shares.windows, shares.prototypes))
    prototypes, windows = shares.prototypes[order], shares.windows[order]
    starts = (np.diff(prototypes, prepend=-1) != 0) | (np.diff(windows, prepend=-1) != 1)
    idle = np.setdiff1d(np.arange(len(closest)), prototypes)
    scored = np.column_stack([prototypes[starts], windows[starts], windows[np.roll(starts, -1)]])
    return np.concatenate([scored, np.column_stack([idle, closest[idle], closest[idle]])])


class Explanations(Sequence[Explanation]):
    """The explanations of `texts`, from one forward pass. They are held as arrays, and become objects when read.

    `rivals` name a class to compare each prediction with, such as the true one. `more` are other outputs to keep.
    """

    def __init__(
        self, model: TrainedModel, texts: Sequence[str], rivals: Sequence[Any] | None = None, more: Sequence[str] = ()
    ) -> None:
        self._model, self._texts, self._rivals, self._catalogue = model, texts, rivals, _catalogue(model)
        spans = "closest" if model.config.model.competes else "extents"
        self.arrays = model.score(texts, *{"logits", "scores", "similarity", "shares", spans, *more})

    def __len__(self) -> int:
        return len(self._texts)

    def _extents(self, row: int, shares: Shares) -> np.ndarray:
        if "closest" in self.arrays:
            return _runs(shares, self.arrays["closest"][row])
        extents = self.arrays["extents"][row]
        live = extents[..., 0] >= 0
        return np.column_stack([np.nonzero(live)[1], extents[live]])

    def _explanation(self, row: int) -> Explanation:
        text = self._texts[row]
        windows = np.array(self._model.encoder.spans(text), np.int32).reshape(-1, 2)
        logits, scores, similarity = (self.arrays[name][row].copy() for name in ("logits", "scores", "similarity"))
        numbers, prototypes, shares, cosines = self.arrays["shares"][row]
        fractions = shares / np.bincount(prototypes, shares)[prototypes]
        found = Shares(numbers, prototypes, fractions, cosines)
        extents = self._extents(row, found)[: None if len(windows) else 0]
        small = extents.astype(np.min_scalar_type(extents.max(initial=0)))
        rival = None if self._rivals is None else self._rivals[row]
        kind = SeveralLabelsExplanation if self._model.targets.several else Explanation
        return kind(text, Scoring(logits, scores, similarity, found, small, windows), self._catalogue, rival)

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        return [self._explanation(row) for row in rows] if isinstance(rows, range) else self._explanation(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<{len(self):,} explanations>"


def explain(
    model: TrainedModel, texts: Sequence[str], *, key_words: bool, rivals: Sequence[Any] | None = None
) -> Sequence[Explanation]:
    explanations = Explanations(model, texts, rivals)
    return with_key_words(model, explanations) if key_words else explanations
