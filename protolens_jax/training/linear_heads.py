"""Fit the linear heads: one weight for each prototype where they compete, and otherwise one for each class too."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize
from tqdm import tqdm

from protolens_jax.model.default import MIN_WEIGHT, usual_weight
from protolens_jax.runtime.heads import CompetingHead, Linear, LinearHead
from protolens_jax.runtime.targets import Targets
from protolens_jax.training.head_task import HeadTask

_PENALTIES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
"""The L2 penalties to try, from the strongest, so that each fit starts from the last."""
_CAUTIOUS_PENALTY = 10.0
"""The penalty of a head that training starts from, which no validation rows choose."""
_ITERATIONS = 150
"""L-BFGS takes at most this many steps for each penalty."""


def _solve_for_each(
    loss: Callable[..., Any], start: np.ndarray, penalties: Sequence[float], bounds: Bounds, task: HeadTask
) -> Iterator[np.ndarray]:
    """The minimum of `loss(weights, penalty for each row)` for each penalty, each found from the last."""
    options = {"maxiter": _ITERATIONS, "gtol": 1e-6}
    total = _ITERATIONS * len(penalties)
    with tqdm(desc="Fitting the head", total=total, unit="step", delay=2, disable=not task.progress) as bar:
        for done, penalty in enumerate(penalties, 1):
            start = minimize(
                loss, start, (penalty / len(task.train.labels),), "L-BFGS-B",
                jac=True, bounds=bounds, options=options, callback=lambda _: bar.update(),
            ).x  # fmt: skip
            bar.update(done * _ITERATIONS - bar.n)
            yield start


def recentre_layer(layer: Linear, scores: np.ndarray) -> LinearHead:
    """Measure a layer's contributions from the mean of `scores`. Its logits stay the same."""
    mean = scores.mean(axis=0)
    return LinearHead(Linear(layer.kernel, layer.logits(mean), mean))


def _fit_regressions(task: HeadTask, penalties: Sequence[float]) -> Iterator[LinearHead]:
    """Logistic regression for each L2 penalty, with each weight held to the sign that `HeadTask.signs` gives it."""
    scores, labels, weights = task.train
    signs = task.signs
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

    for flat in _solve_for_each(loss, np.zeros(limits.size), penalties, bounds, task):
        matrix = flat.reshape(limits.shape).astype(np.float32)
        yield LinearHead(Linear(matrix[:-1], matrix[-1], mean.astype(np.float32)))


def fit_linear(task: HeadTask) -> LinearHead:
    """The head with the penalty that does best on the validation rows, or the previous one if that does better."""
    kept = [] if task.previous is None else [recentre_layer(task.previous, task.train.scores)]
    return min([*kept, *_fit_regressions(task, _PENALTIES)], key=task.error)


def fit_cautious_head(task: HeadTask) -> LinearHead:
    """A head to start training from. It does not look at the validation rows."""
    return next(_fit_regressions(task, [_CAUTIOUS_PENALTY]))


def even_layer(owners: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int, targets: Targets) -> Linear:
    """Give the default network's first head: the usual weight for each prototype, and these rows' prior as the bias."""
    prior = targets.prior_logits(labels, weights, n_classes)
    usual = usual_weight(n_classes, several_labels=targets.several)
    kernel = np.eye(n_classes, dtype=np.float32)[owners] * np.float32(usual)
    return Linear(kernel, prior.astype(np.float32), np.zeros(len(owners), np.float32))


def fit_competing(task: HeadTask) -> CompetingHead:
    """The weights, penalised by their distance from the usual one, that do best on the validation rows."""
    scores = task.train.scores.astype(np.float64)
    labels = task.train.labels
    even = even_layer(task.owners, labels, task.train.weights, task.n_classes, task.targets)
    if task.targets.several and task.previous is not None:  # A label's bias was learned with the adapter.
        even = even._replace(bias=task.previous.bias)
    own = np.sign(even.kernel)
    usual = even.kernel.sum(axis=1, dtype=np.float64)
    weights = task.train.weights / len(labels)

    def loss(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        losses, errors = task.targets.loss_and_gradient(scores @ (own * flat[:, None]) + even.bias, labels)
        gradient = (scores.T @ (errors * weights[:, None]) * own).sum(axis=1) + penalty * (flat - usual)
        return 0.5 * penalty * np.square(flat - usual).sum() + weights @ losses, gradient

    kernels = [] if task.previous is None else [np.maximum(task.previous.kernel, own * np.float32(MIN_WEIGHT))]
    for flat in _solve_for_each(loss, usual, _PENALTIES[:5], Bounds(MIN_WEIGHT), task):
        kernels.append((own * flat[:, None]).astype(np.float32))
    return min((CompetingHead(even._replace(kernel=kernel)) for kernel in kernels), key=task.error)
