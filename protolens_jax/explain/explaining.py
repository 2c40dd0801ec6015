"""Run a model over texts and explain each."""

import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from protolens_jax.data.batches import chunks
from protolens_jax.explain.catalogue import Catalogue, Entry
from protolens_jax.explain.explanation import Explanation
from protolens_jax.explain.key_words import with_key_words
from protolens_jax.explain.several import SeveralLabelsExplanation
from protolens_jax.explain.terms import Scoring, Shares, stretches_of
from protolens_jax.records import Prototype
from protolens_jax.text.ragged import lengths, split
from protolens_jax.trained import TrainedModel

_TEXTS_PER_BLOCK, _TERMS_PER_BLOCK = 256, 500_000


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


_CATALOGUES: weakref.WeakKeyDictionary[TrainedModel, dict[str, Catalogue]] = weakref.WeakKeyDictionary()


def _catalogue(model: TrainedModel, reader: str) -> Catalogue:
    """Kept for as long as the model is, since making one takes longer than explaining a text."""
    if reader not in (kept := _CATALOGUES.setdefault(model, {})):
        entries = [Entry(card.id, card.name, card.typed, card.examples) for card in model.cards]
        kept[reader] = Catalogue(
            model.classes.tolist(), reader, entries, model.head, model.targets, model.encoder.caveat
        )
    return kept[reader]


class Explanations(Sequence[Explanation]):
    """The explanations of `texts`, from one forward pass. They are held as arrays, and become objects when read.

    `rivals` name a class to compare each prediction with, such as the true one. `more` are other outputs to keep.
    """

    def __init__(
        self, model: TrainedModel, texts: Sequence[str], rivals: Sequence[Any] | None = None, more: Sequence[str] = ()
    ) -> None:
        self._model, self._texts, self._rivals = model, texts, rivals
        self._extents = "closest" if model.config.model.competes else "extents"
        self.arrays = model.score(
            texts, "logits", "scores", "similarity", "shares", "offsets", "reader", self._extents, *more
        )

    def __len__(self) -> int:
        return len(self._texts)

    def _block(self, rows: Sequence[int]) -> list[Explanation]:
        """The explanations of `rows`, whose stretches are found together."""
        model, arrays = self._model, {name: values[list(rows)] for name, values in self.arrays.items()}
        windows, prototypes, shares, cosines = zip(*arrays["shares"], strict=True)
        sizes, flat = lengths(shares), np.concatenate(shares)
        cells = np.repeat(np.arange(len(rows)) * len(model.cards), sizes) + np.concatenate(prototypes)
        fractions = split(flat / np.bincount(cells, flat)[cells], np.append(0, np.cumsum(sizes)))
        extents = arrays[self._extents].astype(np.min_scalar_type(-max(int(arrays[self._extents].max()), 0) - 1))
        found = map(Shares, windows, prototypes, fractions, cosines)
        scorings = list(
            map(Scoring, arrays["logits"], arrays["scores"], arrays["similarity"], found, extents, arrays["offsets"])
        )
        kind = SeveralLabelsExplanation if model.targets.several else Explanation
        catalogues = {reader: _catalogue(model, reader) for reader in set(arrays["reader"])}
        directions = model.targets.direction(arrays["logits"]).astype(np.float64)
        explanations = [
            kind(
                self._texts[row],
                scoring,
                catalogues[reader],
                None if self._rivals is None else self._rivals[row],
                None,
                direction,
            )
            for row, scoring, reader, direction in zip(rows, scorings, arrays["reader"], directions, strict=True)
        ]
        if self._rivals is not None:
            directions = np.stack([explanation._direction for explanation in explanations])
        for explanation, stretches in zip(explanations, stretches_of(scorings, model.head, directions), strict=True):
            explanation._stretches = stretches
        return explanations

    def _each(self, rows: range) -> Iterator[Explanation]:
        shares, budget = self.arrays["shares"], _TERMS_PER_BLOCK // len(self._model.classes)
        for block in chunks(rows, _TEXTS_PER_BLOCK, budget, lambda row: len(shares[row][0])):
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


def explain(
    model: TrainedModel, texts: Sequence[str], *, key_words: bool, rivals: Sequence[Any] | None = None
) -> Sequence[Explanation]:
    explanations = Explanations(model, texts, rivals)
    return with_key_words(model, explanations) if key_words else explanations
