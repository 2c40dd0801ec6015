"""Fit a decision tree to fixed scores."""

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from protolens_jax.model.network import Params
from protolens_jax.training.head import Scored, brier

_LEAF_SIZES = (100, 30, 10, 3, 1)


def _arrays(fitted: Any, classes: np.ndarray, n_classes: int) -> Params:
    """The layout of `model.tree.Tree`. A node's logits are the logs of its class shares, with one row spread on top."""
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
    """[K, C]: the least-squares slope of each prototype's contribution on its score, which stands as its weight."""
    centred = scores - scores.mean(axis=0)
    moments, slopes = visits.T @ centred, np.zeros((scores.shape[1], tree["logits"].shape[1]))
    for node, (prototype, children) in enumerate(zip(tree["prototype"], tree["children"], strict=True)):
        slopes[prototype] += moments[children, prototype] @ (tree["logits"][children] - tree["logits"][node])
    return (slopes / np.maximum(np.square(centred).sum(axis=0), 1e-12)[:, None]).astype(np.float32)


def fit_tree(train: Scored, validation: Scored, class_weights: np.ndarray, signs: np.ndarray, *, depth: int) -> Params:
    """The parameters `tree`, `head` and `mean_score`, with the leaf size that does best on `validation`.

    `signs` bind only with two classes.
    """
    rivals = []
    for size in _LEAF_SIZES:
        fitted = DecisionTreeClassifier(criterion="log_loss", max_depth=depth, min_samples_leaf=size, random_state=0)
        fitted.fit(train.scores, train.labels, class_weights[train.labels])
        tree = _arrays(fitted.tree_, fitted.classes_, len(class_weights))
        if len(class_weights) == 2:
            tree = _within_signs(tree, signs[:, 1])
        rivals.append((fitted, tree, tree["logits"][fitted.apply(validation.scores)]))
    fitted, tree, _ = min(rivals, key=lambda rival: brier(rival[2], validation.labels, class_weights))
    head = {"kernel": _slopes(tree, fitted.decision_path(train.scores), train.scores), "bias": tree["logits"][0]}
    return {"tree": tree, "head": head, "mean_score": train.scores.mean(axis=0)}
