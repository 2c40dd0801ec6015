"""What a head is fitted to."""

import dataclasses
from typing import NamedTuple

import numpy as np

from protolens_jax.config.settings import ModelConfig
from protolens_jax.data.splits import Examples
from protolens_jax.runtime.heads import Head, Linear
from protolens_jax.runtime.targets import ONE_LABEL, Targets


class Scored(NamedTuple):
    """Texts as a head sees them: the prototypes' `scores`, [N, K], and how much each row counts, `weights`, [N].

    `labels` are class numbers, [N], or with several labels booleans, [N, C].
    """

    scores: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, examples: Examples, class_weights: np.ndarray) -> "Scored":
        return cls(scores, examples.labels, examples.row_weights(class_weights))


@dataclasses.dataclass(frozen=True)
class HeadTask:
    """All that `Head.fit` is given.

    Attributes:
        train: The rows to fit to.
        validation: Other rows, to choose a penalty or a size on.
        n_classes: C.
        owners: The class that each prototype's phrase came from, [K].
        config: The model's settings.
        previous: The linear layer that these prototypes had before, if they had one.
        targets: The loss and the measures that go with the labels.
        progress: Whether to show progress on stderr.
    """

    train: Scored
    validation: Scored
    n_classes: int
    owners: np.ndarray
    config: ModelConfig
    previous: Linear | None = None
    targets: Targets = ONE_LABEL
    progress: bool = False

    @property
    def signs(self) -> np.ndarray:
        """The sign of each weight, [K, C]: 1 if it may only rise from zero, -1 if it may only fall, and 0 if free."""
        return signs_of(self.owners, self.n_classes, self.config)

    def error(self, head: "Head") -> float:
        """The Brier score of `head` on the validation rows, for choosing among heads."""
        return self.targets.brier(head.logits(self.validation.scores), self.validation.labels, self.validation.weights)


def signs_of(owners: np.ndarray, n_classes: int, config: ModelConfig) -> np.ndarray:
    """Give `HeadTask.signs`.

    Free weights on similar prototypes cancel each other, and praise can count as a complaint.
    """
    return (2.0 * np.eye(n_classes, dtype=np.float32)[owners] - 1.0) * config.signed
