"""A prototype as a reader sees it."""

import dataclasses
from typing import Any

import numpy as np

from protolens_jax.model.network import Params
from protolens_jax.trained import Example, TrainedModel

TOP = 5
"""How many reasons a display shows, and how high a prototype must rank in a text to count as used there."""


def by_name(values: dict[Any, float]) -> dict[str, float]:
    """`values` with strings as keys, which JSON requires."""
    return {str(label): value for label, value in values.items()}


@dataclasses.dataclass(frozen=True)
class Prototype:
    """`examples` are training phrases, nearest first, unless `typed` says that a user supplied the phrase.

    `label` is the class of the text that the phrase came from. `weights` give the change in each
    class's logit for a unit of score. `usage` is the share of training texts in which the prototype is
    present and among the five strongest reasons.
    """

    id: int
    label: Any
    weights: dict[Any, float]
    examples: tuple[Example, ...]
    usage: float
    name: str | None
    typed: bool

    @property
    def text(self) -> str:
        """The phrase that the prototype stands for."""
        return self.examples[0].text

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return vars(self) | {"weights": by_name(self.weights), "examples": [dict(vars(e)) for e in self.examples]}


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
        )
        for card, weights in zip(model.cards, model.params["head"]["kernel"].tolist(), strict=True)
    ]


def usage(params: Params, scores: np.ndarray) -> list[float]:
    """For each prototype, the share of texts in which it is present and a top reason, for or against."""
    excess, kernel = scores - params["mean_score"], params["head"]["kernel"]
    ranking = np.argsort(-(excess @ kernel + params["head"]["bias"]), axis=1, kind="stable")
    force = np.maximum(excess, 0.0) * np.abs(kernel.T[ranking[:, 0]] - kernel.T[ranking[:, 1]])
    bar = np.sort(force, axis=1)[:, -min(TOP, force.shape[1]), None]
    shares: list[float] = ((force >= bar) & (force > 0)).mean(axis=0).tolist()
    return shares


def leading(prototypes: list[Prototype], n: int = 8) -> list[Prototype]:
    """The `n` most used prototypes."""
    return sorted(prototypes, key=lambda prototype: -prototype.usage)[:n]
