"""The training phrases that prototypes may stand for."""

import dataclasses
import re
from collections.abc import Mapping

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

    def take(self, indices: np.ndarray) -> "Candidates":
        return Candidates([self.phrases[index] for index in indices], self.labels[indices])


def masker_of(rows: Examples) -> Masker:
    return Masker.of(rows.take(stratified_order(rows.labels, 0)).texts)


def phrase_key(phrase: str, cutter: Cutter) -> str:
    """Phrases with the same key count as one."""
    return _NOT_WORD.sub("", cutter.phrase(phrase).casefold()) or phrase
