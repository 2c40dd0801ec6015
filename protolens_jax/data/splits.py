"""Labelled texts, and stratified samples of them."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from protolens_jax.config import DataConfig
from protolens_jax.errors import ProtoLensError

_MOST_VALIDATION_ROWS = 10_000
_ESTIMATE_FROM = 300


class Subset(Sequence[str]):
    """Some of a sequence's texts, without a copy of them."""

    def __init__(self, texts: Sequence[str], indices: np.ndarray) -> None:
        self._texts, self._indices = texts, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Subset(self._texts, self._indices[index])
        return self._texts[int(self._indices[index])]

    def __iter__(self) -> Iterator[str]:
        return (self._texts[int(index)] for index in self._indices)


def _row_numbers(texts: Sequence[str]) -> np.ndarray:
    if isinstance(texts, Subset):
        return _row_numbers(texts._texts)[texts._indices]
    return np.array(getattr(texts, "rows", range(1, len(texts) + 1)))


@dataclasses.dataclass(frozen=True)
class Examples:
    """Texts, each with the number of its class."""

    texts: Sequence[str]
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self) -> np.ndarray:
        """Each text's row number in the table that it was read from, or else its place, from 1, among those given."""
        return _row_numbers(self.texts)

    def take(self, indices: np.ndarray) -> "Examples":
        return Examples(Subset(self.texts, indices), self.labels[indices])


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """A shuffle whose every prefix has the classes in proportion, with one row of each class first."""
    order = np.random.default_rng(seed).permutation(len(labels))
    place = np.empty(len(labels))
    for label in np.unique(labels):
        members = labels[order] == label
        place[members] = np.arange(members.sum()) / members.sum()
    return order[np.argsort(place, kind="stable")]


def stratified_sample(examples: Examples, size: int, seed: int) -> Examples:
    """`size` rows in their original order, or all of them if `size` is 0 or too large."""
    if not 0 < size < len(examples):
        return examples
    return examples.take(np.sort(stratified_order(examples.labels, seed)[:size]))


def hold_out(examples: Examples, fraction: float, seed: int) -> tuple[Examples, Examples]:
    """Training and validation rows. Every class keeps a training row."""
    spare = len(examples) - len(np.unique(examples.labels))
    if spare < 1:
        raise ProtoLensError(
            f"Each of the {len(examples):,} rows has a label of its own, so there is nothing to learn from. "
            "Check the label column, or give more rows."
        )
    size = int(np.clip(round(fraction * len(examples)), 1, min(spare, _MOST_VALIDATION_ROWS)))
    order = stratified_order(examples.labels, seed)
    return examples.take(np.sort(order[:-size])), examples.take(np.sort(order[-size:]))


def training_split(examples: Examples, config: DataConfig, seed: int) -> tuple[Examples, Examples]:
    """Training and validation rows out of a sample of `config.max_train`."""
    if 0 < config.max_train <= len(np.unique(examples.labels)):
        raise ProtoLensError(f"data.max_train must be above the number of classes, {len(np.unique(examples.labels))}.")
    return hold_out(stratified_sample(examples, config.max_train, seed), config.validation_fraction, seed)


def sample_texts(texts: Sequence[str]) -> Sequence[str]:
    """A few texts from all over `texts`, to estimate from."""
    return Subset(texts, np.linspace(0, len(texts) - 1, min(len(texts), _ESTIMATE_FROM)).astype(int))
