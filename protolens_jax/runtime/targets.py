"""The kinds of label (one for each text, several, or a rating), and all that follows from that. Logits are [N, C]."""

import abc
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

_GENEROSITY = 0.9
"""Thresholds lie a little under the theory's, which helps rare labels and costs the others nothing."""
_OVER_THE_BASELINE = 0.01
"""A threshold lies at least this far over its label's baseline, so that the label needs a reason."""
_PRIOR_ROWS = 20.0
"""A label's own F1 on the held-out rows is averaged with that of all labels, as if from this many more rows."""
_DISCOUNT = 0.6
"""With several labels, one that a share p of the texts have starts at the probability p / (1 + p / 0.6)."""


def log_sigmoid(x: Any) -> Any:
    return -np.logaddexp(0.0, np.negative(x, dtype=np.float64))


def log_odds(probabilities: Any) -> Any:
    return np.log(probabilities) - np.log1p(np.negative(probabilities))


class Verdict(NamedTuple):
    """One text's answer, in the names of the classes, and what an explanation compares it with.

    `direction`, [C], says how much each class's contribution counts in a reason's support.
    """

    label: Any
    runner_up: Any
    rival: Any
    direction: np.ndarray


@dataclasses.dataclass(frozen=True)
class Targets(abc.ABC):
    """A kind of label, with its loss, its decision rule and its confidence. It is hashable, and static under `jit`."""

    several: ClassVar[bool]
    confidence_map: tuple[float, float] = dataclasses.field(default=(1.0, 0.0), compare=False, kw_only=True)
    """A slope and a shift for the log odds of `confidence`."""
    as_matrix: bool = dataclasses.field(default=False, compare=False, kw_only=True)
    """Whether the user gave a 0/1 matrix, so that the order of the classes matters."""
    head_rate: ClassVar[float] = 1.0
    """The head's learning rate over the others'."""

    @abc.abstractmethod
    def loss_and_gradient(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss, and its gradient in the logits, for fitting a head."""

    @abc.abstractmethod
    def prior_logits(self, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
        """Give the logits, [C], of a text in which nothing matches."""

    @abc.abstractmethod
    def indicators(self, labels: np.ndarray, n_classes: int) -> np.ndarray:
        """The labels as booleans, [N, C]."""

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.exp(self.log_probabilities(logits))

    @abc.abstractmethod
    def decide(self, logits: Any) -> Any:
        """The predictions, in the form of the labels."""

    @abc.abstractmethod
    def named(self, labels: np.ndarray, classes: np.ndarray) -> list[Any]:
        """Each row's class, or its list of them."""

    @abc.abstractmethod
    def likelihood(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Give the probability, [N], that the model assigns to exactly these labels."""

    @abc.abstractmethod
    def direction(self, logits: Any) -> Any:
        """Say how much each class's contribution counts in a reason's support for the prediction, [N, C]."""

    @abc.abstractmethod
    def verdicts(self, logits: np.ndarray, classes: list[Any], rivals: Sequence[Any]) -> list[Verdict]:
        """Give each text's verdict. Its entry in `rivals` is a label to compare the answer with, or None."""

    @abc.abstractmethod
    def log_probabilities(self, logits: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def margins(self, logits: np.ndarray) -> np.ndarray:
        """Say how far a logit would have to move to change each prediction, [N]."""

    @abc.abstractmethod
    def drawn(self, logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw labels at random, by their probabilities."""

    def answers(self, logits: np.ndarray, classes: np.ndarray) -> Any:
        """The predictions in the form in which the user gave the labels."""
        return self.named(self.decide(logits), classes)

    def output(self, n_classes: int) -> tuple[np.ndarray, float] | None:
        """Give the weights and the offset that make the logits one number, or None if no one number stands for them."""
        return (np.array([-1.0, 1.0]), 0.0) if n_classes == 2 and not self.several else None

    def doubt(self, logits: np.ndarray) -> np.ndarray:
        """Estimate how easily another encoder would decide each text otherwise, from 0 to 1."""
        return 1.0 - self.likelihood(logits, self.decide(logits))

    def tuned(self, logits: np.ndarray, labels: np.ndarray, baseline: np.ndarray) -> "Targets":
        """Fit any decision thresholds to calibrated logits of held-out rows. `baseline` is a text's with no reasons."""
        return self

    def untuned(self) -> "Targets":
        """Drop all calibration, so that the result suits any number of classes."""
        return type(self)(as_matrix=self.as_matrix)

    def with_confidence_map(self, found: Sequence[float]) -> "Targets":
        return dataclasses.replace(self, confidence_map=(found[0], found[1]))

    def stored(self) -> dict[str, Any]:
        """Give the entries for `model.json`."""
        return {}

    def correct(self, logits: Any, labels: Any) -> Any:
        """Say whether each prediction is right in full."""
        agrees = self.decide(logits) == labels
        return agrees.reshape(len(labels), math.prod(labels.shape[1:])).all(axis=1)

    def confidence(self, logits: np.ndarray) -> np.ndarray:
        """Give the probability that each prediction is right in full."""
        stated = self.likelihood(logits, self.decide(logits))
        slope, shift = self.confidence_map
        if (slope, shift) == (1, 0):
            return stated
        odds_against = 1 / stated.clip(1e-9, 1 - 1e-9) - 1
        return 1 / (1 + odds_against**slope / math.exp(shift))

    def brier(self, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
        """The squared error of the probabilities. Smoother than accuracy, and not ruled by a few sure mistakes."""
        errors = self.probabilities(logits) - self.indicators(labels, logits.shape[1])
        return float(np.square(errors).sum(axis=1) @ weights / max(weights.sum(), 1e-12))


@dataclasses.dataclass(frozen=True)
class OneLabel(Targets):
    """A softmax over the classes. Labels are class numbers, [N]."""

    several = False

    def loss_and_gradient(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_p = self.log_probabilities(logits)
        rows = np.arange(len(labels))
        gradient = np.exp(log_p)
        gradient[rows, labels] -= 1.0
        return -log_p[rows, labels], gradient

    def prior_logits(self, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
        logs = np.log(np.maximum(np.bincount(labels, weights, n_classes), 1e-6))
        return logs - logs.mean()

    def indicators(self, labels: np.ndarray, n_classes: int) -> np.ndarray:
        return labels[:, None] == np.arange(n_classes)

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))

    def margins(self, logits: np.ndarray) -> np.ndarray:
        return np.ptp(np.partition(logits, -2, axis=1)[:, -2:], axis=1)

    def drawn(self, logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.decide(logits + rng.gumbel(size=logits.shape))

    def decide(self, logits: Any) -> Any:
        return logits.argmax(axis=-1)

    def named(self, labels: np.ndarray, classes: np.ndarray) -> list[Any]:
        return list(classes[labels].tolist())

    def answers(self, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return classes[self.decide(logits)]

    def likelihood(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.probabilities(logits)[np.arange(len(labels)), labels]

    def direction(self, logits: Any) -> Any:
        """Count the predicted class as one, and the runner-up as minus one."""
        ranking = (-logits).argsort(axis=-1, stable=True)
        classes = np.arange(logits.shape[-1])
        return (ranking[..., :1] == classes).astype("float32") - (ranking[..., 1:2] == classes)

    def verdicts(self, logits: np.ndarray, classes: list[Any], rivals: Sequence[Any]) -> list[Verdict]:
        verdicts = []
        for direction, rival in zip(self.direction(logits).astype(np.float64), rivals, strict=True):
            label = classes[direction.argmax()]
            runner_up = classes[direction.argmin()]
            if rival is None or rival == label or rival not in classes:
                verdicts.append(Verdict(label, runner_up, runner_up, direction))
            else:
                against = np.array([(name == label) - (name == rival) for name in classes], np.float64)
                verdicts.append(Verdict(label, runner_up, rival, against))
        return verdicts


ONE_LABEL = OneLabel()


@dataclasses.dataclass(frozen=True)
class SeveralLabels(Targets):
    """A sigmoid for each label, which is predicted where its probability reaches its threshold. Labels are [N, C].

    A text in which no label reaches its threshold is judged again by the `fallbacks`, if there are any. No field is
    read under `jit`, so none is hashed.
    """

    thresholds: tuple[float, ...] = dataclasses.field(default=(0.5,), compare=False)
    fallbacks: tuple[float, ...] = dataclasses.field(default=(), compare=False)
    several = True
    head_rate = 3.0

    def loss_and_gradient(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return -log_sigmoid(np.where(labels, logits, -logits)).sum(axis=1), self.probabilities(logits) - labels

    def prior_logits(self, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
        """A match can only add, so even a label that most texts have must start as unlikely."""
        shares = (weights @ labels + 0.5) / (weights.sum() + 1.0)
        return log_odds(shares / (1 + shares / _DISCOUNT))

    def indicators(self, labels: np.ndarray, n_classes: int) -> np.ndarray:
        return labels.astype(bool)

    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return log_sigmoid(logits)

    def thresholds_for(self, logits: np.ndarray) -> np.ndarray:
        """Give the threshold that applies to each of the logits."""
        has_a_label = (logits >= log_odds(self.thresholds)).any(axis=-1, keepdims=True)
        chosen = np.where(has_a_label, self.thresholds, self.fallbacks or self.thresholds)
        return np.broadcast_to(chosen, logits.shape)

    def margins(self, logits: np.ndarray) -> np.ndarray:
        return np.abs(logits - log_odds(self.thresholds_for(logits))).min(axis=1)

    def drawn(self, logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.random(logits.shape) < self.probabilities(logits)

    def decide(self, logits: Any) -> Any:
        return logits >= (log_odds(self.thresholds_for(logits)) if isinstance(logits, np.ndarray) else 0.0)

    def named(self, labels: np.ndarray, classes: np.ndarray) -> list[Any]:
        return [classes[row].tolist() for row in labels.astype(bool)]

    def answers(self, logits: np.ndarray, classes: np.ndarray) -> Any:
        return self.decide(logits).astype(np.int64) if self.as_matrix else super().answers(logits, classes)

    def likelihood(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.exp(-self.loss_and_gradient(logits.astype(np.float64), labels)[0])

    def direction(self, logits: Any) -> Any:
        """Count each predicted label as one, or the likeliest if none is predicted."""
        decided = self.decide(logits)
        likeliest = logits.argmax(axis=-1)[..., None] == np.arange(logits.shape[-1])
        return (decided | (likeliest & ~decided.any(axis=-1, keepdims=True))).astype("float32")

    def verdicts(self, logits: np.ndarray, classes: list[Any], rivals: Sequence[Any]) -> list[Verdict]:
        """A verdict's `rival` lists those of the given labels that were not predicted."""
        directions = self.direction(logits).astype(np.float64)
        verdicts = []
        for own, decided, direction, rival in zip(logits, self.decide(logits), directions, rivals, strict=True):
            order = np.argsort(-own, kind="stable").tolist()
            labels = [classes[at] for at in order if decided[at]]
            runner_up = next((classes[at] for at in order if not decided[at]), None)
            missed = [name for name in rival or () if name in classes and name not in labels]
            verdicts.append(Verdict(labels, runner_up, missed, direction))
        return verdicts

    def tuned(self, logits: np.ndarray, labels: np.ndarray, baseline: np.ndarray) -> "SeveralLabels":
        """Set the thresholds. With calibrated probabilities, F1 is highest at half that F1 (Lipton et al. 2014).

        So they follow from the scores, and are not searched for on a few held-out rows. Each lies midway between the
        one for its own label's F1 and the one for micro F1.

        A label such as "neutral" has no words of its own, and its best threshold lies under its baseline, which would
        give it to every text. Its threshold is raised above the baseline, and the lower one is only its fallback.
        """
        probabilities = self.probabilities(logits)
        thresholds = np.full(labels.shape[1], 0.5)
        for _ in range(3):
            predicted = probabilities >= thresholds
            hits = 2.0 * (predicted & labels).sum(axis=0)
            sizes = predicted.sum(axis=0) + labels.sum(axis=0)
            micro_f1 = hits.sum() / max(sizes.sum(), 1)
            own_f1 = (hits + _PRIOR_ROWS * micro_f1) / (sizes + _PRIOR_ROWS)
            thresholds = np.clip(_GENEROSITY * (micro_f1 + own_f1) / 4, 0.1, 0.5)

        least = np.minimum(self.probabilities(baseline) + _OVER_THE_BASELINE, 0.5)
        raised = tuple(np.maximum(thresholds, least).round(3).tolist())
        lower = tuple(thresholds.round(3).tolist())
        return dataclasses.replace(self, thresholds=raised, fallbacks=() if lower == raised else lower)

    def stored(self) -> dict[str, Any]:
        thresholds = {"thresholds": list(self.thresholds), "fallbacks": list(self.fallbacks)}
        return {"several_labels": thresholds | {"as_matrix": self.as_matrix}}


@dataclasses.dataclass(frozen=True)
class Rating(OneLabel):
    """A number from `low` to `high`. Labels are floats, [N], in `unit`s from the `centre`.

    Prototypes are of two `SIDES`, and the label is the second logit less the first.
    """

    centre: float
    unit: float
    low: float
    high: float
    SIDES: ClassVar[tuple[str, str]] = ("lower", "higher")
    _SMOOTH: ClassVar[float] = 0.5
    """The loss is quadratic for errors under this, and linear beyond."""
    _BEYOND: ClassVar[float] = 0.2
    """This share of the loss remains for an error that clipping hides. With none, reasons could grow without end."""

    def numbered(self, ratings: Any) -> np.ndarray:
        return ((np.asarray(ratings) - self.centre) / self.unit).astype(np.float32)

    @property
    def tolerance(self) -> float:
        """A rating counts as right within this, which is half a star of five."""
        return (self.high - self.low) / 8

    def _errors(self, logits: Any, labels: Any) -> tuple[Any, Any]:
        errors = logits[:, 1] - logits[:, 0] - labels
        low, high = self.numbered([self.low, self.high])
        is_hidden_by_clipping = ((labels >= high) & (errors > 0)) | ((labels <= low) & (errors < 0))
        weights = 1.0 - (1.0 - self._BEYOND) * is_hidden_by_clipping
        return errors, weights

    def loss(self, logits: Any, labels: Any) -> Any:
        """A smooth absolute error, in NumPy or JAX."""
        errors, weights = self._errors(logits, labels)
        return weights * ((errors**2 + self._SMOOTH**2) ** 0.5 - self._SMOOTH)

    def loss_and_gradient(self, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors, weights = self._errors(logits, labels)
        return self.loss(logits, labels), np.outer(weights * errors / np.hypot(errors, self._SMOOTH), [-1, 1])

    def prior_logits(self, labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
        return np.zeros(2)

    def indicators(self, labels: np.ndarray, n_classes: int) -> np.ndarray:
        return np.column_stack([labels <= 0, labels > 0])

    def margins(self, logits: np.ndarray) -> np.ndarray:
        return np.full(len(logits), np.inf)

    def drawn(self, logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.decide(logits)

    def decide(self, logits: Any) -> Any:
        return (logits[..., 1] - logits[..., 0]).clip(*self.numbered([self.low, self.high]))

    def named(self, labels: np.ndarray, classes: np.ndarray) -> list[Any]:
        ratings = self.centre + self.unit * labels.astype(np.float64)
        return list(ratings.round(6).clip(self.low, self.high).tolist())

    def answers(self, logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return np.array(self.named(self.decide(logits), classes))

    def likelihood(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Give one less the error that the gap to `labels` would add, roughly, as a share of the scale."""
        gaps = (self.decide(logits) - labels) * self.unit / (self.high - self.low)
        return np.maximum(1.0 - 2.0 * np.square(gaps), 0)

    def doubt(self, logits: np.ndarray) -> np.ndarray:
        return 1.0 / (1.0 + np.ptp(logits, axis=1))

    def correct(self, logits: Any, labels: Any) -> Any:
        return abs(self.decide(logits) - labels) * self.unit <= self.tolerance

    def brier(self, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
        return float(np.average(self.loss(logits, labels), weights=weights)) / 4

    def output(self, n_classes: int) -> tuple[np.ndarray, float]:
        return np.array([-self.unit, self.unit]), self.centre

    def verdicts(self, logits: np.ndarray, classes: list[Any], rivals: Sequence[Any]) -> list[Verdict]:
        """Here the `logits` are [N, 1], and in the rating's own units, as `output` gives them."""
        return [
            Verdict(min(max(total, self.low), self.high), None, None, np.ones(1)) for total in logits[:, 0].tolist()
        ]

    def untuned(self) -> "Rating":
        return self

    def with_confidence_map(self, found: Sequence[float]) -> "Rating":
        return self

    def stored(self) -> dict[str, Any]:
        return {"rating": {name: getattr(self, name) for name in ("centre", "unit", "low", "high")}}


def stored_targets(description: Mapping[str, Any]) -> Targets:
    if "rating" in description:
        return Rating(**description["rating"])
    several = description.get("several_labels")
    targets: Targets = ONE_LABEL
    if several:
        thresholds = tuple(several["thresholds"])
        fallbacks = tuple(several.get("fallbacks", ()))
        targets = SeveralLabels(thresholds, fallbacks, as_matrix=several["as_matrix"])
    return targets.with_confidence_map(description.get("confidence_map", targets.confidence_map))
