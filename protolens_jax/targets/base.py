"""What the rest of the package asks about labels. Logits are [N, C], and labels are as `Examples` holds them."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Array, Float
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from protolens_jax.targets.coverage import coverage

_ACCURACIES = (0.9, 0.95, 0.98, 0.99)


@dataclasses.dataclass(frozen=True)
class Targets(abc.ABC):
    """It is hashable, and static under `jit`."""

    several: ClassVar[bool]
    confidence_map: tuple[float, float] = dataclasses.field(default=(1.0, 0.0), compare=False, kw_only=True)
    """A slope and a shift for the log odds of `confidence`."""
    as_matrix: bool = dataclasses.field(default=False, compare=False, kw_only=True)
    """Whether the user gave a 0/1 matrix, so that the order of the classes matters."""
    loss_scale: ClassVar[float] = 1.0
    """About how much larger `loss` is than a cross-entropy. The pull on prototypes grows with it."""
    head_rate: ClassVar[float] = 1.0
    """The head's learning rate over the others'."""

    @abc.abstractmethod
    def loss(self, logits: Array, labels: Array) -> Float[Array, " N"]: ...

    @abc.abstractmethod
    def loss_and_gradient(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`loss` on the host, and its gradient in the logits, for fitting a head."""

    @abc.abstractmethod
    def log_odds_against(self, logits: Array, labels: Array) -> Float[Array, " N"]:
        """It slopes the same way as `loss`, but does not flatten for a text that the model is sure of."""

    @abc.abstractmethod
    def prior_logits(self, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
        """[C]: the answer for a text in which nothing matches."""

    @abc.abstractmethod
    def indicators(self, labels: np.ndarray, n_classes: int) -> np.ndarray:
        """The labels as booleans, [N, C]."""

    @abc.abstractmethod
    def probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def decide(self, logits: Any) -> Any:
        """The predictions, in the form of the labels."""

    @abc.abstractmethod
    def named(self, labels: np.ndarray, classes: np.ndarray) -> list[Any]:
        """Each row's class, or its list of them."""

    @abc.abstractmethod
    def likelihood(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """[N]: the probability that the model gives to exactly these labels."""

    @abc.abstractmethod
    def direction(self, logits: Any) -> Any:
        """[N, C]: how much each class's contribution counts in a reason's support for the prediction."""

    @abc.abstractmethod
    def log_probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def margins(self, logits: np.ndarray) -> np.ndarray:
        """[N]: how far a logit would have to move to change the prediction."""

    @abc.abstractmethod
    def drawn(self, logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Labels at random, by their probabilities."""

    def answers(self, logits: np.ndarray, classes: np.ndarray) -> Any:
        """The predictions in the form in which the user gave the labels."""
        return self.named(self.decide(logits), classes)

    def tuned(self, logits: np.ndarray, labels: np.ndarray) -> "Targets":
        """With whatever `decide` learns from calibrated logits for held-out rows."""
        return self

    def untuned(self) -> "Targets":
        """As before any calibration, so for any number of classes."""
        return type(self)(as_matrix=self.as_matrix)

    def with_confidence_map(self, found: Sequence[float]) -> "Targets":
        return dataclasses.replace(self, confidence_map=(found[0], found[1]))

    def stored(self) -> dict[str, Any]:
        """Its entries in `model.json`."""
        return {}

    def correct(self, logits: Any, labels: Any) -> Any:
        """[N]: whether each prediction is right in full."""
        return (self.decide(logits) == labels).reshape(len(labels), math.prod(labels.shape[1:])).all(axis=1)

    def confidence(self, logits: np.ndarray) -> np.ndarray:
        """[N]: the probability that the prediction is right in full."""
        raw, (slope, shift) = self.likelihood(logits, self.decide(logits)), self.confidence_map
        return (
            raw if (slope, shift) == (1, 0) else 1 / (1 + (1 / raw.clip(1e-9, 1 - 1e-9) - 1) ** slope / math.exp(shift))
        )

    def brier(self, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
        """The squared error of the probabilities. Smoother than accuracy, and not ruled by a few sure mistakes."""
        errors = self.probabilities(logits) - self.indicators(labels, logits.shape[1])
        return float(np.square(errors).sum(axis=1) @ weights / max(weights.sum(), 1e-12))

    def measure(self, logits: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
        """Plain JSON values.

        Macro F1 is over the classes that occur or are predicted. AUC is the mean one-against-rest AUC of the
        classes that occur, and None if only one does.
        """
        truth, predicted = (self.indicators(x, len(classes)) for x in (labels, self.decide(logits)))
        precision, recall, f1, support = precision_recall_fscore_support(
            truth, predicted, average=None, zero_division=0
        )
        probabilities, correct, confidence = (
            self.probabilities(logits),
            self.correct(logits, labels),
            self.confidence(logits),
        )
        mixed = np.flatnonzero((support > 0) & (support < len(labels)))
        areas, present = (
            [roc_auc_score(truth[:, c], probabilities[:, c]) for c in mixed],
            (truth | predicted).any(axis=0),
        )
        return {
            "rows": len(labels),
            "accuracy": float(correct.mean()),
            "macro_f1": float(f1[present].mean()) if present.any() else 1.0,
            "auc": float(np.mean(areas)) if areas else None,
            "mean_confidence": float(confidence.mean()),
            "coverage": [coverage(confidence, correct, accuracy)._asdict() for accuracy in _ACCURACIES],
            "classes": classes.tolist(),
            "per_class": {
                str(name): {"precision": float(p), "recall": float(r), "f1": float(f), "rows": int(n)}
                for name, p, r, f, n in zip(classes.tolist(), precision, recall, f1, support, strict=True)
            },
        }
