"""What explanations and reports are made of, as plain data."""

import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

TOP = 5
"""A prototype counts as used in a text if it is among this many of the strongest there."""
PAIRS_SHOWN = 10
"""A report lists this many of the most confused pairs of classes."""


def by_name(values: dict[Any, float], only: Collection[Any] | None = None) -> dict[str, float]:
    """Convert the keys to strings, as JSON requires. With `only`, keep just those classes."""
    return {str(label): values[label] for label in (values if only is None else only)}


@dataclasses.dataclass(frozen=True)
class Example:
    """A phrase, and its cosine with a prototype."""

    text: str
    similarity: float


class KeyWord(NamedTuple):
    """A word that a reason depends on. `text` is the explained text's `[start:end]`."""

    start: int
    end: int
    text: str


@dataclasses.dataclass(frozen=True)
class Reason:
    """A stretch of the explained text, `[start:end]`, and all that it adds to each class's logit.

    `support` is its contribution to the predicted class less that to the runner-up. `prototype` is the id of the
    one that gives most of that support, `phrase` is that prototype's text, and `similarity` is its cosine with
    the stretch's strongest window. `key_words` start with the one that matters most.
    """

    start: int
    end: int
    text: str
    support: float
    contributions: dict[Any, float]
    prototype: int
    phrase: str
    similarity: float
    key_words: tuple[KeyWord, ...] = ()
    name: str | None = None
    typed: bool = False
    guessed: bool = False

    def to_dict(self, classes: Collection[Any] | None = None) -> dict[str, Any]:
        """Plain JSON values, with the contributions to `classes`, or to all."""
        plain = {name: value for name, value in vars(self).items() if name not in ("name", "typed", "guessed") or value}
        return plain | {
            "contributions": by_name(self.contributions, classes),
            "key_words": [word._asdict() for word in self.key_words],
        }


class Span(NamedTuple):
    """A stretch of the explained text, `[start:end]`. `weight` is its share of the prototype's score."""

    start: int
    end: int
    text: str
    weight: float


@dataclasses.dataclass(frozen=True)
class Evidence:
    """What one prototype found in one text.

    `spans`, heaviest first, are all that it scored, or else the closest window, and `similarity` is its cosine
    with the closest window. `present` says that it scored above zero. Where prototypes do not compete, `similarity`
    is with its spans together, and `present` and `contributions` are measured from its mean score in training.
    `support` is its contribution to the predicted class less that to the runner-up.
    """

    prototype: int
    name: str | None
    typed: bool
    similarity: float
    present: bool
    support: float
    contributions: dict[Any, float]
    spans: list[Span]
    examples: tuple[Example, ...]
    guessed: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return vars(self) | {
            "contributions": by_name(self.contributions),
            "spans": [span._asdict() for span in self.spans],
            "examples": [dict(vars(example)) for example in self.examples],
        }


class Question(NamedTuple):
    """A step through a tree head: was this prototype's `score` above `threshold`?"""

    evidence: Evidence
    score: float
    threshold: float
    above: bool

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, with the prototype's id in place of its evidence."""
        return {
            "prototype": self.evidence.prototype,
            "score": self.score,
            "threshold": self.threshold,
            "above": self.above,
        }


@dataclasses.dataclass(frozen=True)
class Prototype:
    """A prototype as users see it. Its `examples` are training phrases, nearest first, unless a user `typed` it.

    `label` is the class of the text that the phrase came from. `weights` give the change in each class's logit
    for a unit of score. `n_texts` is the number of training texts in which it was a reason, or None in a model that
    has no count. `usage` is the share of them all in which it is among the five strongest prototypes.
    `guessed` says that the phrase is from an unlabelled row.
    """

    id: int
    label: Any
    weights: dict[Any, float]
    examples: tuple[Example, ...]
    usage: float
    name: str | None
    typed: bool
    n_texts: int | None = None
    guessed: bool = False

    @property
    def text(self) -> str:
        """The phrase that the prototype stands for."""
        return self.examples[0].text

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return vars(self) | {"weights": by_name(self.weights), "examples": [dict(vars(e)) for e in self.examples]}


class Confusion(NamedTuple):
    """The texts of class `truth` that were called `predicted`, by their `places` among the scored texts."""

    truth: Any
    predicted: Any
    places: list[int]
    rows: list[int]
    """The same texts, by their row numbers."""


class EmbeddedWindows(NamedTuple):
    """A text's windows: their character `offsets`, [T, 2], and their unit `vectors`, [T, D]."""

    offsets: np.ndarray
    vectors: np.ndarray
