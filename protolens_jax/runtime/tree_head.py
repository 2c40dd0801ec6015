"""A decision tree over the prototypes' scores, as a head."""

import dataclasses
from collections.abc import Iterator
from typing import Self

import numpy as np

from .heads import Head, Linear, Step
from .tensors import Params


def _descend(nodes: Params, at: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Where each text goes from the node that it is `at`."""
    asked_about = nodes["prototype"][at]
    above = scores[np.arange(len(scores)), asked_about] > nodes["threshold"][at]
    return nodes["children"][at, above.astype(np.int32)]


def leaves(nodes: Params, scores: np.ndarray) -> np.ndarray:
    """The leaf that each text ends in."""
    at = np.zeros(len(scores), np.int32)
    while True:
        below = _descend(nodes, at, scores)
        if (below == at).all():
            return at
        at = below


@dataclasses.dataclass(frozen=True, eq=False)
class TreeHead(Head):
    """A decision tree. Its N `nodes` are the arrays `prototype`, `threshold`, `children` [N, 2] and `logits` [N, C].

    Node 0 is the root. A score above the threshold leads to the second child. Both children of a leaf are the leaf
    itself.
    """

    nodes: Params
    slopes: Linear
    asks = True

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.nodes["logits"][leaves(self.nodes, scores)]

    def _path(self, scores: np.ndarray) -> Iterator[tuple[int, int]]:
        """Each node on one text's way down, with the child that it takes."""
        node = 0
        while True:
            child = int(_descend(self.nodes, np.array([node]), scores[None])[0])
            if child == node:
                return
            yield node, child
            node = child

    def steps(self, scores: np.ndarray) -> list[Step]:
        steps = []
        for node, child in self._path(scores):
            is_above = bool(child == self.nodes["children"][node, 1])
            steps.append(Step(int(self.nodes["prototype"][node]), float(self.nodes["threshold"][node]), is_above))
        return steps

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
        logits = self.nodes["logits"]
        contributions = np.zeros(self.slopes.kernel.shape)
        for node, child in self._path(scores):
            contributions[self.nodes["prototype"][node]] += logits[child] - logits[node]
        return contributions

    def stored(self) -> Params:
        return {"tree": self.nodes}

    @classmethod
    def restored(cls, params: Params) -> Self:
        return cls(params["tree"], Linear.of(params))
