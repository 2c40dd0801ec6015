"""The training phrases that prototypes may stand for."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from protolens_jax.data.masking import Masker
from protolens_jax.data.splits import Examples, Origin, stratified_order
from protolens_jax.text.windows import Cutter

_NOT_WORD = re.compile(r"[\W_]+")


@dataclasses.dataclass(frozen=True)
class Candidates:
    """Phrases, verbatim but for personal details, each with the class of the text it came from.

    The first `pinned` belong to the first so many prototypes, and to no others.
    """

    phrases: list[str]
    labels: np.ndarray
    pinned: int = 0
    origins: Mapping[int, Origin] = dataclasses.field(default_factory=dict)
    """By place, for those that are not from a labelled row."""
    rows: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.intp))
    """The place of the training row that each is from, or -1. A checkpoint does not keep them."""

    @property
    def typed(self) -> np.ndarray:
        return np.array([self.origins.get(at) == Origin.TYPED for at in range(len(self.phrases))], bool)

    def take(self, indices: np.ndarray) -> "Candidates":
        return Candidates([self.phrases[index] for index in indices], self.labels[indices])


def masker_of(rows: Examples, more_texts: Sequence[str] = ()) -> Masker:
    return Masker.of(itertools.chain(rows.take(stratified_order(rows.labels, 0)).texts, more_texts))


def phrase_key(phrase: str, cutter: Cutter) -> str:
    """Phrases with the same key count as one."""
    return _NOT_WORD.sub("", cutter.phrase(phrase).casefold()) or phrase
