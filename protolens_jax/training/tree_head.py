"""Fit a decision tree over the prototypes' scores. `runtime/tree_head.py` applies it."""

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.tensors import Params
from protolens_jax.runtime.tree_head import TreeHead
from protolens_jax.training.head_task import HeadTask

_LEAF_SIZES = (100, 30, 10, 3, 1)
"""The least sizes of a leaf to try. The validation rows choose among them."""


def _to_nodes(fitted: Any, classes: np.ndarray, n_classes: int) -> Params:
    """Convert a fitted tree to `TreeHead.nodes`.

    A node's logits are the logs of its class shares, smoothed by one row.
    """
    leaf = fitted.children_left < 0
    own = np.arange(fitted.node_count)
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


def _end_at_wrong_signs(tree: Params, directions: np.ndarray) -> Params:
    """A tree of two classes, ended at each question whose answer would count against its prototype's direction.

    The nodes below such a question keep their numbers and take its logits. Scikit-learn's `monotonic_cst` is
    not used, since it bounds every later leaf by the first splits and so stops the tree after a few questions.
    """
    children = tree["children"].copy()
    logits = tree["logits"].copy()
    ended = np.zeros(len(children), bool)
    for node, (prototype, pair) in enumerate(zip(tree["prototype"], tree["children"], strict=True)):  # Parents first.
        below, above = directions[prototype] * (logits[pair, 1] - logits[node, 1])
        if ended[node] or below > 0 or above < 0:
            ended[pair] = True
            logits[pair] = logits[node]
            children[node] = node
    return tree | {"children": children, "logits": logits}


def _slopes(tree: Params, visits: Any, scores: np.ndarray) -> np.ndarray:
    """Give each prototype's weight for display, [K, C]: the least-squares slope of its contribution on its score."""
    centred = scores - scores.mean(axis=0)
    moments = visits.T @ centred
    slopes = np.zeros((scores.shape[1], tree["logits"].shape[1]))
    for node, (prototype, children) in enumerate(zip(tree["prototype"], tree["children"], strict=True)):
        changes = tree["logits"][children] - tree["logits"][node]
        slopes[prototype] += moments[children, prototype] @ changes
    sums_of_squares = np.maximum(np.square(centred).sum(axis=0), 1e-12)
    return (slopes / sums_of_squares[:, None]).astype(np.float32)


def fit_tree(task: HeadTask) -> TreeHead:
    """The tree with the leaf size that does best on the validation rows. Signs bind only with two classes."""
    scores, labels, weights = task.train
    n_classes = task.n_classes
    depth = task.config.tree_depth

    def grow(size: int) -> TreeHead:
        tree = DecisionTreeClassifier(criterion="log_loss", max_depth=depth, min_samples_leaf=size, random_state=0)
        tree.fit(scores, labels, weights)
        nodes = _to_nodes(tree.tree_, tree.classes_, n_classes)
        if n_classes == 2:
            nodes = _end_at_wrong_signs(nodes, task.signs[:, 1])
        slopes = _slopes(nodes, tree.decision_path(scores), scores)
        return TreeHead(nodes, Linear(slopes, nodes["logits"][0], scores.mean(axis=0)))

    return min(map(grow, _LEAF_SIZES), key=task.error)
