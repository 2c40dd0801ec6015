"""Each text has exactly one class. Labels are class numbers, [N], and logits are [N, C]."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import log_softmax, softmax

from protolens_jax.data.labels import class_counts
from protolens_jax.model.losses import cross_entropy_loss
from protolens_jax.targets.base import Targets


@dataclasses.dataclass(frozen=True)
class OneLabel(Targets):
    """A softmax over the classes."""

    several = False

    def loss(self, logits: Array, labels: Array) -> Float[Array, " N"]:
        return cross_entropy_loss(logits, labels)

    def loss_and_gradient(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_p, rows = log_softmax(logits, axis=1), np.arange(len(labels))
        gradient = np.exp(log_p)
        gradient[rows, labels] -= 1.0
        return -log_p[rows, labels], gradient

    def log_odds_against(self, logits: Array, labels: Array) -> Float[Array, " N"]:
        right = jax.nn.one_hot(labels, logits.shape[1], dtype=bool)
        return jax.nn.logsumexp(logits, axis=1, where=~right) - logits.sum(axis=1, where=right)

    def prior_logits(self, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
        logs = np.log(np.maximum(class_counts(labels, n_classes, weights), 1e-6))
        return logs - logs.mean()

    def indicators(self, labels: np.ndarray, n_classes: int) -> np.ndarray:
        return labels[:, None] == np.arange(n_classes)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits.astype(np.float64), axis=1) if len(logits) else logits.astype(np.float64)

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return logits - np.logaddexp.reduce(logits.astype(np.float64), axis=1, keepdims=True)

    def margins(self, logits: np.ndarray) -> np.ndarray:
        return np.ptp(np.partition(logits, -2, axis=1)[:, -2:], axis=1)

    def drawn(self, logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.decide(logits + rng.gumbel(size=logits.shape))

    def decide(self, logits: Any) -> Any:
        return logits.argmax(axis=-1)

    def named(self, labels: np.ndarray, classes: np.ndarray) -> list[Any]:
        return list(classes[labels].tolist())

    def answers(self, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return classes[self.decide(logits)]

    def likelihood(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.probabilities(logits)[np.arange(len(labels)), labels]

    def direction(self, logits: Any) -> Any:
        """One for the prediction, and minus one for the runner-up."""
        ranking, classes = (-logits).argsort(axis=-1, stable=True), np.arange(logits.shape[-1])
        return (ranking[..., :1] == classes).astype("float32") - (ranking[..., 1:2] == classes)

    def measure(self, logits: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
        """The confusion matrix has a row for each true class, in the order of `classes`."""
        matrix = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(matrix, (labels, self.decide(logits)), 1)
        return super().measure(logits, labels, classes) | {"confusion_matrix": matrix.tolist()}


ONE_LABEL = OneLabel()
