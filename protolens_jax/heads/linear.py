"""The linear heads: one weight for each prototype where they compete, and otherwise one for each class too."""

import dataclasses
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy.optimize import Bounds, minimize
from tqdm import tqdm

from protolens_jax.heads.base import Head, HeadTask, Linear
from protolens_jax.model.nearest import MIN_WEIGHT, usual_weight
from protolens_jax.model.network import Params
from protolens_jax.targets.base import Targets

_PENALTIES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
_CAUTIOUS_PENALTY = 10.0
_ITERATIONS = 150


def _solutions(
    loss: Callable[..., Any], start: np.ndarray, penalties: Sequence[float], bounds: Bounds, task: HeadTask
) -> Iterator[np.ndarray]:
    """The minimum of `loss(weights, penalty for each row)` for each penalty, each found from the last."""
    options, total = {"maxiter": _ITERATIONS, "gtol": 1e-6}, _ITERATIONS * len(penalties)
    with tqdm(desc="Fitting the head", total=total, unit="step", delay=2, disable=not task.progress) as bar:
        for done, penalty in enumerate(penalties, 1):
            start = minimize(
                loss, start, (penalty / len(task.train.labels),), "L-BFGS-B",
                jac=True, bounds=bounds, options=options, callback=lambda _: bar.update(),
            ).x  # fmt: skip
            bar.update(done * _ITERATIONS - bar.n)
            yield start


@dataclasses.dataclass(frozen=True, eq=False)
class LinearHead(Head):
    """Logistic regression, with each weight held to the sign that `HeadTask.signs` gives it."""

    layer: Linear

    @classmethod
    def fit(cls, task: HeadTask) -> Self:
        """The head with the penalty that does best on the validation rows, or the previous one if that does better."""
        kept = [] if task.previous is None else [cls.recentred(task.previous, task.train.scores)]
        return min([*kept, *cls._regressions(task, _PENALTIES)], key=task.error)

    @classmethod
    def cautious(cls, task: HeadTask) -> Self:
        """A head to start training from. It does not look at the validation rows."""
        return next(cls._regressions(task, [_CAUTIOUS_PENALTY]))

    @classmethod
    def recentred(cls, layer: Linear, scores: np.ndarray) -> Self:
        """The same logits, with contributions measured from the mean of `scores`."""
        mean = scores.mean(axis=0)
        return cls(Linear(layer.kernel, layer.logits(mean), mean))

    @classmethod
    def _regressions(cls, task: HeadTask, penalties: Sequence[float]) -> Iterator[Self]:
        """A head for each L2 penalty, each starting from the last solution."""
        (scores, labels, weights), signs = task.train, task.signs
        mean = scores.mean(axis=0, dtype=np.float64)
        features = np.column_stack([scores - mean, np.ones(len(labels))])
        weights = weights / len(labels)
        limits = np.vstack([signs, np.zeros(signs.shape[1])])
        bounds = Bounds(np.where(limits > 0, 0.0, -np.inf).ravel(), np.where(limits < 0, 0.0, np.inf).ravel())

        def loss(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
            matrix = flat.reshape(limits.shape)
            losses, errors = task.targets.loss_and_gradient(features @ matrix, labels)
            gradient = features.T @ (errors * weights[:, None])
            gradient[:-1] += penalty * matrix[:-1]
            return 0.5 * penalty * np.square(matrix[:-1]).sum() + weights @ losses, gradient.ravel()

        for flat in _solutions(loss, np.zeros(limits.size), penalties, bounds, task):
            matrix = flat.reshape(limits.shape).astype(np.float32)
            yield cls(Linear(matrix[:-1], matrix[-1], mean.astype(np.float32)))

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.layer.logits(scores)

    def effects(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kernel = self.layer.kernel.astype(np.float64)
        return self.layer.bias - self.layer.mean_score @ kernel, scores[:, None] * kernel

    def effects_at(self, scores: np.ndarray, texts: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
        return scores[texts, prototypes, None].astype(np.float64) * self.layer.kernel[prototypes]

    def rescaled(self, scale: float, shift: float) -> Self:
        kernel, bias, mean_score = self.layer
        return type(self)(Linear(kernel * np.float32(scale), bias * np.float32(scale) + np.float32(shift), mean_score))

    def summary(self, n_prototypes: int) -> Linear:
        return self.layer

    def contributions(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.layer.mean_score.astype(np.float64))[:, None] * self.layer.kernel

    def stored(self) -> Params:
        return {}

    @classmethod
    def restored(cls, params: Params) -> Self:
        return cls(Linear.of(params))

    def __reduce__(self) -> tuple[Any, ...]:
        """With many classes the kernel is nearly all zeros, and would be most of a pickled explanation."""
        kernel, bias, mean_score = self.layer
        return _unpacked, (type(self), zlib.compress(kernel.astype("<f4").tobytes(), 9), bias, mean_score)


def _unpacked(kind: type[LinearHead], kernel: bytes, bias: np.ndarray, mean_score: np.ndarray) -> LinearHead:
    return kind(Linear(np.frombuffer(zlib.decompress(kernel), "<f4").reshape(-1, len(bias)), bias, mean_score))


class CompetingHead(LinearHead):
    """For prototypes that compete: each weighs for its own class alone, and the bias is the log of the class prior."""

    @classmethod
    def even(
        cls, owners: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int, targets: Targets
    ) -> Self:
        """The usual weight for every prototype, and the prior of these rows as the bias."""
        prior, usual = (
            targets.prior_logits(labels, weights, n_classes),
            usual_weight(n_classes, several_labels=targets.several),
        )
        kernel = np.eye(n_classes, dtype=np.float32)[owners] * np.float32(usual)
        return cls(Linear(kernel, prior.astype(np.float32), np.zeros(len(owners), np.float32)))

    @classmethod
    def fit(cls, task: HeadTask) -> Self:
        """The weights, penalised by their distance from the usual one, that do best on the validation rows."""
        scores, labels = task.train.scores.astype(np.float64), task.train.labels
        even = cls.even(task.owners, labels, task.train.weights, task.n_classes, task.targets).layer
        if task.targets.several and task.previous is not None:  # A label's bias was learned with the adapter.
            even = even._replace(bias=task.previous.bias)
        own, usual = np.sign(even.kernel), even.kernel.sum(axis=1, dtype=np.float64)
        weights = task.train.weights / len(labels)

        def loss(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
            losses, errors = task.targets.loss_and_gradient(scores @ (own * flat[:, None]) + even.bias, labels)
            gradient = (scores.T @ (errors * weights[:, None]) * own).sum(axis=1) + penalty * (flat - usual)
            return 0.5 * penalty * np.square(flat - usual).sum() + weights @ losses, gradient

        kernels = [] if task.previous is None else [np.maximum(task.previous.kernel, own * np.float32(MIN_WEIGHT))]
        for flat in _solutions(loss, usual, _PENALTIES[:5], Bounds(MIN_WEIGHT), task):
            kernels.append((own * flat[:, None]).astype(np.float32))
        return min((cls(even._replace(kernel=kernel)) for kernel in kernels), key=task.error)

    def rescaled(self, scale: float, shift: float) -> Self:
        kernel, bias, mean_score = self.layer
        return type(self)(Linear(kernel * np.float32(scale), bias + np.float32(shift), mean_score))
