"""A new head in one file: each class is judged by its strongest prototype alone.

python train.py --config=configs/quickstart.py --extensions=examples/own_head.py
"""

import dataclasses
from typing import Any, Self

import numpy as np

from protolens_jax.functional import Head, HeadTask


@dataclasses.dataclass
class StrongestMatch(Head):
    """`scales`, [K, C], is zero but for each prototype's own class."""

    scales: np.ndarray

    @classmethod
    def fit(cls, task: HeadTask) -> Self:
        own = np.eye(task.n_classes)[task.owners]
        return min((cls(scale * own) for scale in (0.5, 1, 2, 4, 8)), key=task.error)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return (scores[:, :, None] * self.scales).max(axis=1)


def get_extensions() -> dict[str, Any]:
    return {"head": StrongestMatch}
