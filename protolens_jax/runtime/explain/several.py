"""The explanation of a prediction with several labels. Each label has an exact account of its own."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import ProtoLensError, listing
from ..heads import Head, Linear
from ..records import by_name
from ..targets import OneLabel, log_odds, log_sigmoid
from .explanation import Explanation


@dataclasses.dataclass(frozen=True, eq=False)
class _OneColumn(Head):
    """One label's logit, beside a constant `bar`: the logit of its threshold."""

    head: Head
    column: int
    bar: float

    def _beside(self, values: np.ndarray, constant: float) -> np.ndarray:
        return np.stack([values[..., self.column], np.full(values.shape[:-1], constant)], axis=-1)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self._beside(self.head.logits(scores), self.bar)

    def effects(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        baseline, effects = self.head.effects(scores)
        return self._beside(baseline, self.bar), self._beside(effects, 0.0)

    def effects_at(self, scores: np.ndarray, texts: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
        return self._beside(self.head.effects_at(scores, texts, prototypes), 0.0)

    def summary(self, n_prototypes: int) -> Linear:
        kernel, bias, mean_score = self.head.summary(n_prototypes)
        return Linear(self._beside(kernel, 0.0), self._beside(bias, self.bar), mean_score)

    def contributions(self, scores: np.ndarray) -> np.ndarray:
        return self._beside(self.head.contributions(scores), 0.0)


class _YesOrNo(OneLabel):
    def log_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return log_sigmoid(logits[:, :1] * [1, -1])


class _OfOneLabel(Explanation):
    of_several = True


class SeveralLabelsExplanation(Explanation):
    """`label` is a list, likeliest first, and `for_label` gives each label's reasons in its own words.

    `reasons` divide all labels' sums together, and their `support` is for the predicted labels in total.
    `runner_up` is the likeliest label that was not predicted, and `thresholds` are probabilities, by label.
    """

    def _decide(self, direction: np.ndarray, rival: Any) -> np.ndarray:
        classes, logits = self._catalogue.classes, self._scoring.logits
        targets: Any = self._catalogue.targets
        decided, order = targets.decide(logits), np.argsort(-logits, kind="stable").tolist()
        self.label = [classes[at] for at in order if decided[at]]
        self.runner_up = next((classes[at] for at in order if not decided[at]), None)
        self.rival = [name for name in rival or () if name in classes and name not in self.label]
        self.thresholds = dict(zip(classes, itertools.cycle(targets.thresholds), strict=False))
        self._by_label: dict[Any, Explanation] = {}
        return direction

    def for_label(self, label: Any) -> Explanation:
        """The account of one label, as a choice between it and "not <label>", whose logit is that of its threshold."""
        if label not in self.thresholds:
            raise ProtoLensError(f"There is no label {label!r}. The labels are {listing(self._catalogue.classes)}.")
        if label not in self._by_label:
            column, bar = self._catalogue.classes.index(label), float(log_odds(self.thresholds[label]))
            head = _OneColumn(self._catalogue.head, column, bar)
            catalogue = dataclasses.replace(
                self._catalogue, classes=[label, f"not {label}"], head=head, targets=_YesOrNo()
            )
            scoring = self._scoring._replace(logits=np.array([self._scoring.logits[column], bar]))
            self._by_label[label] = _OfOneLabel(self.text, scoring, catalogue)
        return self._by_label[label]

    @property
    def views(self) -> Sequence[Explanation]:
        """The predicted labels, and any true ones that were missed. If there are none, the one that came nearest."""
        return [self.for_label(name) for name in [*self.label, *self.rival] or [self.runner_up]]

    def _leading_classes(self) -> list[Any]:
        return list(dict.fromkeys([*self.label, *super()._leading_classes()]))

    def to_dict(self, *, compact: bool = False) -> dict[str, Any]:
        """It adds `thresholds`, and `reasons_by_label` for the predicted labels."""
        plain = super().to_dict(compact=compact)
        by_label = {str(name): [r.to_dict([name]) for r in self.for_label(name).reasons] for name in self.label}
        thresholds = by_name(self.thresholds, self._leading_classes() if compact else None)
        return plain | {"thresholds": thresholds, "reasons_by_label": by_label}

    def __reduce__(self) -> tuple[Any, ...]:
        words = {name: view._key_words for name, view in self._by_label.items() if view._key_words}
        return _restored, (words, self.text, self._scoring, self._catalogue, self.rival, self._key_words)

    def __repr__(self) -> str:
        return f"Explanation(label={self.label!r})"


def _restored(key_words: Mapping[Any, Any], *arguments: Any) -> SeveralLabelsExplanation:
    explanation = SeveralLabelsExplanation(*arguments)
    for name, words in key_words.items():
        explanation.for_label(name)._set_key_words(words)
    return explanation
