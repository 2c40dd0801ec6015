"""A text has any number of labels, or none. Labels are booleans, [N, C]."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from scipy.special import expit, log_expit, logit

from protolens_jax.data.labels import LabelMatrix, Labels, has_several
from protolens_jax.targets.base import Targets
from protolens_jax.targets.one_label import ONE_LABEL

_GENEROSITY = 0.9
"""Thresholds lie a little under the theory's, which helps rare labels and costs the others nothing."""
_PRIOR_ROWS = 20.0
"""A label's own F1 on the held-out rows is averaged with that of all labels, as if from this many more rows."""


@dataclasses.dataclass(frozen=True)
class SeveralLabels(Targets):
    """A sigmoid for each label, which is predicted where its probability reaches its threshold.

    No field is read under `jit`, so none is hashed.
    """

    thresholds: tuple[float, ...] = dataclasses.field(default=(0.5,), compare=False)
    several = True
    loss_scale = 10.0
    head_rate = 3.0

    def loss(self, logits: Array, labels: Array) -> Float[Array, " N"]:
        return optax.sigmoid_binary_cross_entropy(logits, labels).sum(axis=-1)

    def loss_and_gradient(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -log_expit(np.where(labels, logits, -logits)).sum(axis=1), expit(logits) - labels

    def log_odds_against(self, logits: Array, labels: Array) -> Float[Array, " N"]:
        return jax.nn.logsumexp(jnp.where(labels, -logits, logits), axis=1)

    def prior_logits(self, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
        return logit((weights @ labels + 0.5) / (weights.sum() + 1.0))

    def indicators(self, labels: np.ndarray, n_classes: int) -> np.ndarray:
        return labels.astype(bool)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return expit(logits.astype(np.float64))

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return log_expit(logits.astype(np.float64))

    def margins(self, logits: np.ndarray) -> np.ndarray:
        return np.abs(logits - logit(self.thresholds)).min(axis=1)

    def drawn(self, logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.random(logits.shape) < self.probabilities(logits)

    def decide(self, logits: Any) -> Any:
        return logits >= (logit(self.thresholds) if isinstance(logits, np.ndarray) else 0.0)

    def named(self, labels: np.ndarray, classes: np.ndarray) -> list[Any]:
        return [classes[row].tolist() for row in labels.astype(bool)]

    def answers(self, logits: np.ndarray, classes: np.ndarray) -> Any:
        return self.decide(logits).astype(np.int64) if self.as_matrix else super().answers(logits, classes)

    def likelihood(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.exp(-self.loss_and_gradient(logits.astype(np.float64), labels)[0])

    def direction(self, logits: Any) -> Any:
        """One for each predicted label, and for the likeliest if there is none."""
        decided = self.decide(logits)
        likeliest = logits.argmax(axis=-1)[..., None] == np.arange(logits.shape[-1])
        return (decided | (likeliest & ~decided.any(axis=-1, keepdims=True))).astype("float32")

    def tuned(self, logits: np.ndarray, labels: np.ndarray) -> "SeveralLabels":
        """With calibrated probabilities, F1 is highest at a threshold of half that F1 (Lipton et al. 2014).

        So thresholds follow from scores, and are not searched for on a few held-out rows. Each lies midway between
        the one for its own label's F1 and the one for micro F1.
        """
        thresholds, probabilities = np.full(labels.shape[1], 0.5), self.probabilities(logits)
        for _ in range(3):
            predicted = probabilities >= thresholds
            hits, sizes = 2.0 * (predicted & labels).sum(axis=0), predicted.sum(axis=0) + labels.sum(axis=0)
            micro = hits.sum() / max(sizes.sum(), 1)
            thresholds = np.clip(
                _GENEROSITY * (micro + (hits + _PRIOR_ROWS * micro) / (sizes + _PRIOR_ROWS)) / 4, 0.1, 0.5
            )
        return dataclasses.replace(self, thresholds=tuple(thresholds.round(3).tolist()))

    def stored(self) -> dict[str, Any]:
        return {"several_labels": {"thresholds": list(self.thresholds), "as_matrix": self.as_matrix}}

    def measure(self, logits: np.ndarray, labels: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
        """`accuracy` is the share of texts whose labels are all right."""
        metrics, predicted = super().measure(logits, labels, classes), self.decide(logits)
        for scores, threshold in zip(metrics["per_class"].values(), itertools.cycle(self.thresholds), strict=False):
            scores["threshold"] = threshold
        sizes = predicted.sum() + labels.sum()
        return {"micro_f1": float(2 * (predicted & labels).sum() / sizes) if sizes else 1.0} | metrics


def targets_for(labels: Labels) -> Targets:
    """The kind that goes with labels as the user gave them."""
    return SeveralLabels(as_matrix=isinstance(labels, LabelMatrix)) if has_several(labels) else ONE_LABEL


def stored_targets(description: Mapping[str, Any]) -> Targets:
    several = description.get("several_labels")
    targets = SeveralLabels(tuple(several["thresholds"]), as_matrix=several["as_matrix"]) if several else ONE_LABEL
    return targets.with_confidence_map(description.get("confidence_map", targets.confidence_map))
