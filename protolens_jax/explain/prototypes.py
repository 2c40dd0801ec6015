"""A prototype as a reader sees it."""

import dataclasses
from typing import Any

from protolens_jax.explain.parts import Example, by_name

TOP = 5
"""How high a prototype must rank in a text to count as used there."""


@dataclasses.dataclass(frozen=True)
class Prototype:
    """`examples` are training phrases, nearest first, unless `typed` says that a user supplied the phrase.

    `label` is the class of the text that the phrase came from. `weights` give the change in each class's logit
    for a unit of score. `n_texts` is the number of training texts in which it was a reason, or None in a model from
    before they were counted. `usage` is the share of them all in which it is among the five strongest prototypes.
    """

    id: int
    label: Any
    weights: dict[Any, float]
    examples: tuple[Example, ...]
    usage: float
    name: str | None
    typed: bool
    n_texts: int | None = None

    @property
    def text(self) -> str:
        """The phrase that the prototype stands for."""
        return self.examples[0].text

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return vars(self) | {"weights": by_name(self.weights), "examples": [dict(vars(e)) for e in self.examples]}


def influence(prototype: Prototype) -> float:
    """How much a prototype drives its class: its weight times how often it was a reason."""
    often = prototype.usage if prototype.n_texts is None else prototype.n_texts
    return max(prototype.weights[prototype.label], 0.0) * often


def leading(prototypes: list[Prototype], n: int = 8) -> list[Prototype]:
    """The `n` prototypes with the most influence."""
    return sorted(prototypes, key=influence, reverse=True)[:n]
