"""One label of several, seen as a choice between it and its absence."""

import dataclasses

import numpy as np

from .heads import Head, Linear
from .targets import OneLabel, log_sigmoid


@dataclasses.dataclass(frozen=True, eq=False)
class OneColumn(Head):
    """A head with two outputs: one label's logit, and the constant logit of that label's `threshold`."""

    head: Head
    column: int
    threshold: float

    def _beside(self, values: np.ndarray, constant: float) -> np.ndarray:
        return np.stack([values[..., self.column], np.full(values.shape[:-1], constant)], axis=-1)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self._beside(self.head.logits(scores), self.threshold)

    def effects(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        baseline, effects = self.head.effects(scores)
        return self._beside(baseline, self.threshold), self._beside(effects, 0.0)

    def effects_at(self, scores: np.ndarray, texts: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
        return self._beside(self.head.effects_at(scores, texts, prototypes), 0.0)

    def summary(self, n_prototypes: int) -> Linear:
        kernel, bias, mean_score = self.head.summary(n_prototypes)
        return Linear(self._beside(kernel, 0.0), self._beside(bias, self.threshold), mean_score)

    def contributions(self, scores: np.ndarray) -> np.ndarray:
        return self._beside(self.head.contributions(scores), 0.0)


class YesOrNo(OneLabel):
    """The choice between one label of several and its absence."""

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return log_sigmoid(logits[:, :1] * [1, -1])
