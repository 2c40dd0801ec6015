"""Each text has exactly one class. Labels are class numbers, [N], and logits are [N, C]."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import log_softmax, softmax
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score

from protolens_jax.model.losses import cross_entropy_loss


@dataclasses.dataclass(frozen=True)
class OneLabel:
    """A softmax over the classes. It is hashable, and static under `jit`."""

    def loss(self, logits: Array, labels: Array) -> Float[Array, " N"]:
        return cross_entropy_loss(logits, labels)

    def loss_and_gradient(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`loss` on the host, and its gradient in the logits, for fitting a head."""
        log_p, rows = log_softmax(logits, axis=1), np.arange(len(labels))
        gradient = np.exp(log_p)
        gradient[rows, labels] -= 1.0
        return -log_p[rows, labels], gradient

    def log_odds_against(self, logits: Array, labels: Array) -> Float[Array, " N"]:
        """It slopes the same way as `loss`, but does not flatten for a text that the model is sure of."""
        right = jax.nn.one_hot(labels, logits.shape[1], dtype=bool)
        return jax.nn.logsumexp(logits, axis=1, where=~right) - logits.sum(axis=1, where=right)

    def prior_logits(self, labels: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        """[C]: the answer for a text of which nothing is known."""
        logs = np.log(np.maximum(np.bincount(labels, minlength=len(class_weights)) * class_weights, 1e-6))
        return logs - logs.mean()

    def row_weights(self, labels: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
        return class_weights[labels]

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits.astype(np.float64), axis=1) if len(logits) else logits.astype(np.float64)

    def decide(self, logits: Any) -> Any:
        """The predictions, in the form of the labels."""
        return logits.argmax(axis=-1)

    def correct(self, logits: Any, labels: Any) -> Any:
        """[N]: whether each prediction is right."""
        return self.decide(logits) == labels

    def leading_pair(self, logits: Any) -> Any:
        """[..., 2]: the prediction and the runner-up, between which a reason's support is measured."""
        return (-logits).argsort(axis=-1, stable=True)[..., :2]

    def brier(self, logits: np.ndarray, labels: np.ndarray, class_weights: np.ndarray) -> float:
        """The squared error of the probabilities. Smoother than accuracy, and not ruled by a few sure mistakes."""
        errors, weights = softmax(logits, axis=1), self.row_weights(labels, class_weights)
        errors[np.arange(len(labels)), labels] -= 1.0
        return float(np.square(errors).sum(axis=1) @ weights / max(weights.sum(), 1e-12))

    def measure(self, logits: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
        """Plain JSON values. The confusion matrix has a row for each true class, in the order of `classes`.

        Macro F1 is over the classes that occur or are predicted. AUC is the mean one-against-rest AUC of the
        classes that occur, and None if only one does.
        """
        predicted, probabilities, numbers = self.decide(logits), self.probabilities(logits), np.arange(len(classes))
        precision, recall, f1, support = precision_recall_fscore_support(
            labels, predicted, labels=numbers, average=None, zero_division=0
        )
        areas = [roc_auc_score(labels == c, probabilities[:, c]) for c in numbers if 0 < support[c] < len(labels)]
        return {
            "rows": len(labels),
            "accuracy": float((predicted == labels).mean()),
            "macro_f1": float(f1[np.union1d(labels, predicted)].mean()),
            "auc": float(np.mean(areas)) if areas else None,
            "classes": classes.tolist(),
            "per_class": {
                str(name): {"precision": float(p), "recall": float(r), "f1": float(f), "rows": int(n)}
                for name, p, r, f, n in zip(classes.tolist(), precision, recall, f1, support, strict=True)
            },
            "confusion_matrix": confusion_matrix(labels, predicted, labels=numbers).tolist(),
        }


ONE_LABEL = OneLabel()
