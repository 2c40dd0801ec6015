"""What a head is, and what it is fitted to."""

import abc
import dataclasses
from typing import ClassVar, NamedTuple, Self

import numpy as np

from protolens_jax.config import ModelConfig
from protolens_jax.data.splits import Examples
from protolens_jax.model.network import Params
from protolens_jax.targets.base import Targets
from protolens_jax.targets.one_label import ONE_LABEL
from protolens_jax.text.ragged import split

_OWN = "own_head"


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
        """[K, C]: 1 where a weight may only rise from zero, -1 where it may only fall, and 0 where it is free."""
        return signs_of(self.owners, self.n_classes, self.config)

    def error(self, head: "Head") -> float:
        """The Brier score of `head` on the validation rows, for choosing among heads."""
        return self.targets.brier(head.logits(self.validation.scores), self.validation.labels, self.validation.weights)


def signs_of(owners: np.ndarray, n_classes: int, config: ModelConfig) -> np.ndarray:
    """`HeadTask.signs`. Free weights on similar prototypes cancel each other, and praise can count as a complaint."""
    return (2.0 * np.eye(n_classes, dtype=np.float32)[owners] - 1.0) * config.signed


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
    @abc.abstractmethod
    def fit(cls, task: HeadTask) -> Self:
        """A head fitted to `task.train`."""

    @abc.abstractmethod
    def logits(self, scores: np.ndarray) -> np.ndarray:
        """[N, C], from the prototypes' `scores`, [N, K]. A row must not depend on the other rows."""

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
        """[E, C]: the `effects` of each of `prototypes` in a row of `scores`, [N, K]. `texts` are the rows, sorted."""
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
        """For calibration: the head with its evidence times `scale`, and `shift` added to each logit.

        A head that returns itself is left as it was fitted.
        """
        return self

    def summary(self, n_prototypes: int) -> Linear:
        """A linear layer that stands for this head where a prototype's weights are shown."""
        logits = self.logits(np.eye(n_prototypes + 1, n_prototypes, -1, dtype=np.float32)).astype(np.float32)
        return Linear(logits[1:] - logits[0], logits[0], np.zeros(n_prototypes, np.float32))

    def contributions(self, scores: np.ndarray) -> np.ndarray:
        """[K, C]: an explanation's `evidence`. With the bias of `summary`, they add up to the logits.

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
        """The head again, from the network's parameters and what `stored` gave."""
        return cls(**params.get(_OWN, {}))
