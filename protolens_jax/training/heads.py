"""Fit the heads that turn the prototypes' scores into logits. `runtime/heads.py` applies them."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from sklearn.tree import DecisionTreeClassifier
from tqdm import tqdm

from protolens_jax.config import ModelConfig
from protolens_jax.data.splits import Examples
from protolens_jax.model.network import MIN_WEIGHT, usual_weight
from protolens_jax.runtime.heads import CompetingHead, Head, Linear, LinearHead, TreeHead
from protolens_jax.runtime.targets import ONE_LABEL, Targets
from protolens_jax.runtime.tensors import Params

# What a head is fitted to.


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
        """The sign of each weight, [K, C]: 1 where it may only rise from zero, -1 where it may only fall, and 0 if
        free.
        """
        return signs_of(self.owners, self.n_classes, self.config)

    def error(self, head: "Head") -> float:
        """The Brier score of `head` on the validation rows, for choosing among heads."""
        return self.targets.brier(head.logits(self.validation.scores), self.validation.labels, self.validation.weights)


def signs_of(owners: np.ndarray, n_classes: int, config: ModelConfig) -> np.ndarray:
    """Give `HeadTask.signs`.

    Free weights on similar prototypes cancel each other, and praise can count as a complaint.
    """
    return (2.0 * np.eye(n_classes, dtype=np.float32)[owners] - 1.0) * config.signed


# The linear heads: one weight for each prototype where they compete, and otherwise one for each class too.

_PENALTIES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3)
"""The L2 penalties to try, from the strongest, so that each fit starts from the last."""
_CAUTIOUS_PENALTY = 10.0
"""The penalty of a head that training starts from, which no validation rows choose."""
_ITERATIONS = 150
"""L-BFGS takes at most this many steps for each penalty."""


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


def recentred(layer: Linear, scores: np.ndarray) -> LinearHead:
    """Measure a layer's contributions from the mean of `scores`. Its logits stay the same."""
    mean = scores.mean(axis=0)
    return LinearHead(Linear(layer.kernel, layer.logits(mean), mean))


def _regressions(task: HeadTask, penalties: Sequence[float]) -> Iterator[LinearHead]:
    """Logistic regression for each L2 penalty, with each weight held to the sign that `HeadTask.signs` gives it."""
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
        yield LinearHead(Linear(matrix[:-1], matrix[-1], mean.astype(np.float32)))


def fit_linear(task: HeadTask) -> LinearHead:
    """The head with the penalty that does best on the validation rows, or the previous one if that does better."""
    kept = [] if task.previous is None else [recentred(task.previous, task.train.scores)]
    return min([*kept, *_regressions(task, _PENALTIES)], key=task.error)


def cautious_head(task: HeadTask) -> LinearHead:
    """A head to start training from. It does not look at the validation rows."""
    return next(_regressions(task, [_CAUTIOUS_PENALTY]))


def even_layer(owners: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int, targets: Targets) -> Linear:
    """Give the default network's first head: the usual weight for each prototype, and these rows' prior as the bias."""
    prior, usual = (
        targets.prior_logits(labels, weights, n_classes),
        usual_weight(n_classes, several_labels=targets.several),
    )
    kernel = np.eye(n_classes, dtype=np.float32)[owners] * np.float32(usual)
    return Linear(kernel, prior.astype(np.float32), np.zeros(len(owners), np.float32))


def fit_competing(task: HeadTask) -> CompetingHead:
    """The weights, penalised by their distance from the usual one, that do best on the validation rows."""
    scores, labels = task.train.scores.astype(np.float64), task.train.labels
    even = even_layer(task.owners, labels, task.train.weights, task.n_classes, task.targets)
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
    return min((CompetingHead(even._replace(kernel=kernel)) for kernel in kernels), key=task.error)


# A decision tree over the prototypes' scores.

_LEAF_SIZES = (100, 30, 10, 3, 1)
"""The least sizes of a leaf to try. The validation rows choose among them."""


def _arrays(fitted: Any, classes: np.ndarray, n_classes: int) -> Params:
    """Convert a fitted tree to `TreeHead.nodes`.

    A node's logits are the logs of its class shares, smoothed by one row.
    """
    leaf, own = fitted.children_left < 0, np.arange(fitted.node_count)
    counts = np.full((fitted.node_count, n_classes), 1 / n_classes)
    counts[:, classes] += fitted.value[:, 0] * fitted.n_node_samples[:, None]
    children = np.column_stack([fitted.children_left, fitted.children_right])
    logs = np.log(counts)
    return {
        "prototype": np.where(leaf, 0, fitted.feature).astype(np.int32),
        "threshold": fitted.threshold.astype(np.float32),
        "children": np.where(leaf[:, None], own[:, None], children).astype(np.int32),
        "logits": (logs - logs.mean(axis=1, keepdims=True)).astype(np.float32),
    }


def _within_signs(tree: Params, directions: np.ndarray) -> Params:
    """A tree of two classes, ended at each question whose answer would count against its prototype's direction.

    The nodes below such a question keep their numbers and take its logits. Scikit-learn's `monotonic_cst` is
    not used, since it bounds every later leaf by the first splits and so stops the tree after a few questions.
    """
    children, logits = tree["children"].copy(), tree["logits"].copy()
    ended = np.zeros(len(children), bool)
    for node, (prototype, pair) in enumerate(zip(tree["prototype"], tree["children"], strict=True)):  # Parents first.
        below, above = directions[prototype] * (logits[pair, 1] - logits[node, 1])
        if ended[node] or below > 0 or above < 0:
            ended[pair], logits[pair], children[node] = True, logits[node], node
    return tree | {"children": children, "logits": logits}


def _slopes(tree: Params, visits: Any, scores: np.ndarray) -> np.ndarray:
    """Give each prototype's weight for display, [K, C]: the least-squares slope of its contribution on its score."""
    centred = scores - scores.mean(axis=0)
    moments, slopes = visits.T @ centred, np.zeros((scores.shape[1], tree["logits"].shape[1]))
    for node, (prototype, children) in enumerate(zip(tree["prototype"], tree["children"], strict=True)):
        slopes[prototype] += moments[children, prototype] @ (tree["logits"][children] - tree["logits"][node])
    return (slopes / np.maximum(np.square(centred).sum(axis=0), 1e-12)[:, None]).astype(np.float32)


def fit_tree(task: HeadTask) -> TreeHead:
    """The tree with the leaf size that does best on the validation rows. Signs bind only with two classes."""
    (scores, labels, weights), n_classes, depth = task.train, task.n_classes, task.config.tree_depth

    def grown(size: int) -> TreeHead:
        tree = DecisionTreeClassifier(criterion="log_loss", max_depth=depth, min_samples_leaf=size, random_state=0)
        tree.fit(scores, labels, weights)
        nodes = _arrays(tree.tree_, tree.classes_, n_classes)
        if n_classes == 2:
            nodes = _within_signs(nodes, task.signs[:, 1])
        slopes = _slopes(nodes, tree.decision_path(scores), scores)
        return TreeHead(nodes, Linear(slopes, nodes["logits"][0], scores.mean(axis=0)))

    return min(map(grown, _LEAF_SIZES), key=task.error)
