"""Labelled texts, and stratified samples of them."""

import dataclasses
import enum
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from protolens_jax.config.settings import DataConfig
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.provenance import Split
from protolens_jax.text.copies import text_keys

_MOST_VALIDATION_ROWS = 10_000
"""More held-out rows than this would judge a model little better."""
_ESTIMATE_FROM = 300
"""Averages such as the texts' length are estimated from this many texts."""


class Origin(enum.IntEnum):
    """Where a row's label is from. `TYPED` rows are a class's name or description, or an earlier model's phrase."""

    LABELLED = 0
    TYPED = 1
    GUESSED = 2


def sides(labels: np.ndarray) -> np.ndarray:
    """Give class numbers as they are. For ratings, say whether each is above the centre."""
    return (labels > 0).astype(np.int64) if labels.dtype.kind == "f" else labels


class Subset(Sequence[str]):
    """Some of a sequence's texts, without a copy of them."""

    def __init__(self, texts: Sequence[str], indices: np.ndarray) -> None:
        self._texts = texts
        self._indices = indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Subset(self._texts, self._indices[index])
        return self._texts[int(self._indices[index])]

    def __iter__(self) -> Iterator[str]:
        return (self._texts[int(index)] for index in self._indices)


def row_numbers(texts: Sequence[str]) -> np.ndarray:
    if isinstance(texts, Subset):
        return row_numbers(texts._texts)[texts._indices]
    return np.array(getattr(texts, "rows", range(1, len(texts) + 1)))


@dataclasses.dataclass(frozen=True)
class Examples:
    """Texts, each with the number of its class, [N], or with several labels as booleans, [N, C].

    `weights` say how much each row counts, where the user gave any. Ratings are floats, [N].
    """

    texts: Sequence[str]
    labels: np.ndarray
    weights: np.ndarray | None = None
    origins: np.ndarray | None = None

    def of_origin(self, origin: Origin) -> np.ndarray:
        """Whether each row has it."""
        return (np.zeros(len(self), np.int8) if self.origins is None else self.origins) == origin

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self) -> np.ndarray:
        """Each text's row number in the table that it was read from, or else its place, from 1, among those given."""
        return row_numbers(self.texts)

    def take(self, indices: np.ndarray) -> "Examples":
        weights = None if self.weights is None else self.weights[indices]
        origins = None if self.origins is None else self.origins[indices]
        return Examples(Subset(self.texts, indices), self.labels[indices], weights, origins)

    def none(self) -> "Examples":
        """No rows, with labels of this kind."""
        return self.take(np.arange(0))

    def then(self, others: "Examples") -> "Examples":
        if not len(others):
            return self
        weights = [np.ones(len(part)) if part.weights is None else part.weights for part in (self, others)]
        origins = [np.zeros(len(part), np.int8) if part.origins is None else part.origins for part in (self, others)]
        return Examples(
            texts=[*self.texts, *others.texts],
            labels=np.concatenate([self.labels, others.labels]),
            weights=np.concatenate(weights),
            origins=np.concatenate(origins),
        )

    def having(self, label: int) -> np.ndarray:
        """The places of the rows that have this class."""
        return np.flatnonzero(sides(self.labels) == label if self.labels.ndim == 1 else self.labels[:, label])

    def classes(self) -> np.ndarray:
        """The numbers of the classes that some row has."""
        return np.unique(sides(self.labels)) if self.labels.ndim == 1 else np.flatnonzero(self.labels.any(axis=0))

    def row_weights(self, class_weights: np.ndarray) -> np.ndarray:
        """Each row's own weight times that of its class, or the mean of its labels'."""
        if self.labels.ndim == 1:
            by_class = class_weights[sides(self.labels)]
        else:
            counts = self.labels.sum(axis=1)
            by_class = np.where(counts > 0, self.labels @ class_weights / np.maximum(counts, 1), 1.0)
        return by_class if self.weights is None else by_class * self.weights


def strata(labels: np.ndarray) -> np.ndarray:
    """Give each row's class or, of several labels, the rarest. Rows with none are a stratum of their own."""
    if labels.ndim == 1:
        return sides(labels)
    rarity = np.where(labels, labels.sum(axis=0, dtype=np.int32), np.iinfo(np.int32).max)
    return np.where(labels.any(axis=1), rarity.argmin(axis=1), -1)


def stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """A shuffle whose every prefix has the classes in proportion, with one row of each class first."""
    labels = strata(labels)
    order = np.random.default_rng(seed).permutation(len(labels))
    place = np.empty(len(labels))
    for label in np.unique(labels):
        members = labels[order] == label
        place[members] = np.arange(members.sum()) / members.sum()
    return order[np.argsort(place, kind="stable")]


def stratified_sample(examples: Examples, size: int, seed: int) -> Examples:
    """Sample `size` rows, in their original order. With a `size` of 0, or one too large, take all."""
    if not 0 < size < len(examples):
        return examples
    return examples.take(np.sort(stratified_order(examples.labels, seed)[:size]))


def hold_out(
    examples: Examples, fraction: float, seed: int, *, earlier: Split | None = None, copies_together: bool = True
) -> tuple[Examples, Examples]:
    """Training and validation rows. Every class keeps a training row, and copies stay on one side if they can.

    Texts stay on the side that they had in an `earlier` split, unless that leaves nothing to hold out.
    Without `copies_together`, each row is split off on its own.
    """
    keys = text_keys(examples.texts) if copies_together else np.arange(len(examples))
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    order = firsts[stratified_order(examples.labels[firsts], seed)]
    sorter = np.argsort(keys[order])
    rank = sorter[np.searchsorted(keys[order], keys, sorter=sorter)]  # Of each row's text, in `order`.
    first_of_each_class = [rank[examples.having(label)].min() for label in examples.classes()]
    spare = np.delete(order, first_of_each_class)
    if not len(spare) and len(firsts) < len(examples):  # Nothing but copies can be held out.
        return hold_out(examples, fraction, seed, copies_together=False)
    if not len(spare):
        raise ProtoLensError(
            f"Each of the {len(firsts):,} different texts has a label of its own, so there is nothing to learn from. "
            "Check the label column, or give more rows."
        )
    held_again = spare[:0]
    wanted = fraction * len(firsts)
    if earlier is not None and not np.isin(keys[spare], earlier.train).all():
        held_again = spare[np.isin(keys[spare], earlier.validation)]
        spare = spare[~np.isin(keys[spare], np.concatenate(earlier))]
        wanted = fraction * len(spare)
    fewest = 0 if len(held_again) else 1
    most = min(len(spare), max(_MOST_VALIDATION_ROWS - len(held_again), 0))
    size = min(max(round(wanted), fewest), most)
    held_texts = np.concatenate([held_again, spare[len(spare) - size :]])
    is_held = np.isin(keys, keys[held_texts])
    return examples.take(np.flatnonzero(~is_held)), examples.take(np.flatnonzero(is_held))


def training_split(examples: Examples, config: DataConfig, seed: int, **options: Any) -> tuple[Examples, Examples]:
    """Sample `config.max_train` rows, and split them with `hold_out`. A row of weight zero is left out."""
    if not len(examples):
        raise ProtoLensError("There are no labelled rows.")
    if examples.weights is not None:
        examples = examples.take(np.flatnonzero(examples.weights))
    if 0 < config.max_train <= len(examples.classes()):
        raise ProtoLensError(f"data.max_train must be above the number of classes, {len(examples.classes())}.")
    return hold_out(stratified_sample(examples, config.max_train, seed), config.validation_fraction, seed, **options)


def sample_texts(texts: Sequence[str]) -> Sequence[str]:
    """A few texts from all over `texts`, to estimate from."""
    return Subset(texts, np.linspace(0, len(texts) - 1, min(len(texts), _ESTIMATE_FROM)).astype(int))


def folds_of(rows: Examples, n: int, seed: int) -> np.ndarray:
    """A fold for each row, with the classes spread evenly and the copies of a text together."""
    _, firsts, groups = np.unique(text_keys(rows.texts), return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).permutation(len(firsts))
    by_class = shuffled[np.argsort(strata(rows.labels)[firsts][shuffled], kind="stable")]
    return (np.argsort(by_class) % n)[groups]
