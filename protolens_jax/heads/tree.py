"""A decision tree over the prototypes' scores."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from protolens_jax.heads.base import Head, HeadTask, Linear, Step
from protolens_jax.model.network import Params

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


def _children(nodes: Params, at: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Where each text goes from the node that it is `at`."""
    above = scores[np.arange(len(scores)), nodes["prototype"][at]] > nodes["threshold"][at]
    return nodes["children"][at, above.astype(np.int32)]


def leaves(nodes: Params, scores: np.ndarray) -> np.ndarray:
    """The leaf that each text ends in."""
    at = np.zeros(len(scores), np.int32)
    while ((below := _children(nodes, at, scores)) != at).any():
        at = below
    return at


@dataclasses.dataclass(frozen=True, eq=False)
class TreeHead(Head):
    """For N `nodes`, of which 0 is the root: `prototype` [N], `threshold` [N], `children` [N, 2] and `logits` [N, C].

    A score above the threshold leads to the second child. Both children of a leaf are the leaf itself.
    """

    nodes: Params
    slopes: Linear
    asks = True

    @classmethod
    def fit(cls, task: HeadTask) -> Self:
        """The tree with the leaf size that does best on the validation rows. Signs bind only with two classes."""
        (scores, labels, weights), n_classes, depth = task.train, task.n_classes, task.config.tree_depth

        def grown(size: int) -> Any:
            tree = DecisionTreeClassifier(criterion="log_loss", max_depth=depth, min_samples_leaf=size, random_state=0)
            tree.fit(scores, labels, weights)
            nodes = _arrays(tree.tree_, tree.classes_, n_classes)
            if n_classes == 2:
                nodes = _within_signs(nodes, task.signs[:, 1])
            slopes = _slopes(nodes, tree.decision_path(scores), scores)
            return cls(nodes, Linear(slopes, nodes["logits"][0], scores.mean(axis=0)))

        return min(map(grown, _LEAF_SIZES), key=task.error)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.nodes["logits"][leaves(self.nodes, scores)]

    def _path(self, scores: np.ndarray) -> Iterator[tuple[int, int]]:
        """Each node on one text's way down, with the child that it takes."""
        node = 0
        while (child := int(_children(self.nodes, np.array([node]), scores[None])[0])) != node:
            yield node, child
            node = child

    def steps(self, scores: np.ndarray) -> list[Step]:
        prototype, threshold, children = (self.nodes[name] for name in ("prototype", "threshold", "children"))
        return [
            Step(int(prototype[node]), float(threshold[node]), bool(child == children[node, 1]))
            for node, child in self._path(scores)
        ]

    def effects(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores are put in one at a time, in the order in which the tree asks for them."""
        asked = dict.fromkeys(step.place for step in self.steps(scores))
        return self._effects_in_order(scores, np.array(list(asked), np.int64))

    def rescaled(self, scale: float, shift: float) -> Self:
        logits = self.nodes["logits"] * np.float32(scale)
        slopes = Linear(self.slopes.kernel * np.float32(scale), logits[0], self.slopes.mean_score)
        return type(self)(self.nodes | {"logits": logits}, slopes)

    def summary(self, n_prototypes: int) -> Linear:
        return self.slopes

    def contributions(self, scores: np.ndarray) -> np.ndarray:
        """Each question's prototype is credited with the change that its answer makes."""
        contributions, logits = np.zeros(self.slopes.kernel.shape), self.nodes["logits"]
        for node, child in self._path(scores):
            contributions[self.nodes["prototype"][node]] += logits[child] - logits[node]
        return contributions

    def stored(self) -> Params:
        return {"tree": self.nodes}

    @classmethod
    def restored(cls, params: Params) -> Self:
        return cls(params["tree"], Linear.of(params))
