"""A decision tree over the prototypes' scores."""

from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from protolens_jax.heads.task import HeadTask
from protolens_jax.runtime.heads import Linear, TreeHead
from protolens_jax.runtime.tensors import Params

_LEAF_SIZES = (100, 30, 10, 3, 1)


def _arrays(fitted: Any, classes: np.ndarray, n_classes: int) -> Params:
    """`TreeHead.nodes`. A node's logits are the logs of its class shares, with one row spread on top."""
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
