"""From prototypes' scores to logits. Each head applies itself, and says what each score added."""

import abc
import dataclasses
import zlib
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..text.ragged import split
from .errors import ProtoLensError
from .tensors import Params

_OWN = "own_head"


class Linear(NamedTuple):
    """`(scores - mean_score) @ kernel + bias`, with a `kernel` of [K, C]: the network's own last layer."""

    kernel: np.ndarray
    bias: np.ndarray
    mean_score: np.ndarray

    @classmethod
    def of(cls, params: Params) -> "Linear":
        return cls(params["head"]["kernel"], params["head"]["bias"], params["mean_score"])

    def as_params(self) -> Params:
        return {"head": {"kernel": self.kernel, "bias": self.bias}, "mean_score": self.mean_score}

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.mean_score) @ self.kernel + self.bias


class Step(NamedTuple):
    """A question that a head asked of one text: was the score at this place above `threshold`?"""

    place: int
    threshold: float
    above: bool


class Head(abc.ABC):
    """The last step of a finished model.

    A head of your own is a dataclass of NumPy arrays with `fit` and `logits`. It is fitted when training ends and
    after each edit, its fields are saved with the model, and its explanations add up exactly.
    """

    asks: ClassVar[bool] = False
    """Whether it is a tree of questions, which `steps` lists."""

    @classmethod
    def fit(cls, task: Any) -> Self:
        """Fit a head of your own to the `train` rows of a `HeadTask`."""
        raise ProtoLensError(f"{cls.__name__} must define the class method `fit`.")

    @abc.abstractmethod
    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Turn the prototypes' `scores`, [N, K], into logits, [N, C]. A row must not depend on the other rows."""

    def effects(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Divide one text's logits among the prototypes.

        The scores are put in one at a time, largest first, and each is credited with the change that it makes.
        If the head is a sum of one term for each prototype, the order makes no difference.

        Args:
            scores: [K].

        Returns:
            The logits of a text that matches nothing, [C], and what each prototype adds to them, [K, C].
        """
        order = np.argsort(-np.abs(scores), kind="stable")
        return self._effects_in_order(scores, order[scores[order] != 0])

    def effects_at(self, scores: np.ndarray, texts: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
        """Give `effects` for many pairs of a text and a prototype, [pairs, C]. `texts` are sorted rows of `scores`."""
        parts = split(prototypes, np.searchsorted(texts, np.arange(len(scores) + 1)))
        return np.concatenate([self.effects(row)[1][part] for row, part in zip(scores, parts, strict=True)])

    def _effects_in_order(self, scores: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        partial = np.zeros((len(order) + 1, len(scores)), scores.dtype)
        partial[1:, order] = np.tri(len(order)) * scores[order]
        logits = self.logits(partial).astype(np.float64)
        effects = np.zeros((len(scores), logits.shape[1]))
        effects[order] = np.diff(logits, axis=0)
        return logits[0], effects

    def rescaled(self, scale: float, shift: float) -> "Head":
        """Calibrate the head, by multiplying its evidence by `scale` and adding `shift` to each logit.

        A head that returns itself is left as it was fitted.
        """
        return self

    def summary(self, n_prototypes: int) -> Linear:
        """A linear layer that stands for this head where a prototype's weights are shown."""
        logits = self.logits(np.eye(n_prototypes + 1, n_prototypes, -1, dtype=np.float32)).astype(np.float32)
        return Linear(logits[1:] - logits[0], logits[0], np.zeros(n_prototypes, np.float32))

    def contributions(self, scores: np.ndarray) -> np.ndarray:
        """Give each prototype's contribution, [K, C]. With the bias of `summary`, they add up to the logits.

        They differ from `effects` only in a head that measures each score from its mean in training.
        """
        return self.effects(scores)[1]

    def steps(self, scores: np.ndarray) -> list[Step]:
        """The questions that the head asked of one text, in order, if it asks any."""
        return []

    def stored(self) -> Params:
        """The arrays to save beside the network's parameters, which hold `summary`."""
        return {_OWN: {name: np.asarray(value) for name, value in vars(self).items()}}

    @classmethod
    def restored(cls, params: Params) -> Self:
        """Rebuild the head from the network's parameters and the arrays that `stored` gave."""
        return cls(**params.get(_OWN, {}))


@dataclasses.dataclass(frozen=True, eq=False)
class LinearHead(Head):
    """A weight for each prototype and class."""

    layer: Linear

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.layer.logits(scores)

    def effects(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kernel = self.layer.kernel.astype(np.float64)
        return self.layer.bias - self.layer.mean_score @ kernel, scores[:, None] * kernel

    def effects_at(self, scores: np.ndarray, texts: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
        return scores[texts, prototypes, None].astype(np.float64) * self.layer.kernel[prototypes]

    def rescaled(self, scale: float, shift: float) -> Self:
        kernel, bias, mean_score = self.layer
        kernel = kernel * np.float32(scale)
        bias = bias * np.float32(scale) + np.float32(shift)
        return type(self)(Linear(kernel, bias, mean_score))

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
        """Compress the kernel. With many classes it is nearly all zeros, and would be most of a pickled explanation."""
        kernel, bias, mean_score = self.layer
        return _unpack_head, (type(self), zlib.compress(kernel.astype("<f4").tobytes(), 9), bias, mean_score)


def _unpack_head(kind: type[LinearHead], kernel: bytes, bias: np.ndarray, mean_score: np.ndarray) -> LinearHead:
    weights = np.frombuffer(zlib.decompress(kernel), "<f4").reshape(-1, len(bias))
    return kind(Linear(weights, bias, mean_score))


class CompetingHead(LinearHead):
    """The default network's head. Each prototype counts for its own class alone, and the bias is the log prior."""

    def rescaled(self, scale: float, shift: float) -> Self:
        kernel, bias, mean_score = self.layer
        return type(self)(Linear(kernel * np.float32(scale), bias + np.float32(shift), mean_score))
