"""What a model records of its training and its edits."""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.copies import text_keys
from .removed_phrases import RemovedPhrases
from .tensors import Params
from .training_words import TrainingVocabulary


class Split(NamedTuple):
    """The sorted `text_keys` of the texts that a model has trained on, and of those that it was held out from."""

    train: np.ndarray
    validation: np.ndarray


class HeldOut(NamedTuple):
    """How the model did on each held-out row, which sets the review thresholds.

    A row with no label has only the last.
    """

    confidence: np.ndarray
    correct: np.ndarray
    familiarity: np.ndarray


class ValidationOutputs(NamedTuple):
    """What a model made of its N held-out rows, without their texts. R is 2 with a student in front, and otherwise 1.

    Attributes:
        keys: The rows' `text_keys`.
        labels: The labels of the first rows.
        drawn: Whether those were drawn from the transformer's probabilities, for want of real ones.
        lengths: The rows' lengths in characters.
        scores: The prototypes' scores, [R, N, K].
        likeness: What `familiarity_terms` gave, [R, N, 2].
        unknown: The share of each row's words that a student does not know.
        folds: The number of folds, if the rows were each held out of one model of a cross-validation.
    """

    keys: np.ndarray
    labels: np.ndarray
    drawn: np.ndarray
    lengths: np.ndarray
    scores: np.ndarray
    likeness: np.ndarray
    unknown: np.ndarray
    folds: np.ndarray | None = None


_ARRAYS: dict[str, tuple[str, Any]] = {
    "held_out": ("held_out", HeldOut),
    "readings": ("validation_outputs", ValidationOutputs),
    "removed": ("removed", RemovedPhrases),
    "split": ("split", Split),
    "wording": ("vocabulary", TrainingVocabulary),
    "validated": ("validated", dict),
}
"""For each group of arrays in `rows.safetensors`, its field of `Provenance` and its type."""


@dataclasses.dataclass(frozen=True, eq=False)
class Provenance:
    """What a model records of its training and its edits. Any field may be missing.

    Attributes:
        trained: When it was trained, in UTC.
        version: The version of the package that trained it.
        recipe: The name of the recipe whose stages trained it.
        revision: The commit on the hub that its encoder came from.
        class_rows: The training rows that have each class.
        rows: The `training` and `validation` rows, and any that were `guessed`.
        scores: The metrics on the rows that were last held out, in training or in an edit.
        edits: Each edit and update, oldest first, as plain JSON values with a `kind` and a `date`.
        split: The texts that it has trained on and been judged on, so that later scores can keep the two apart.
        vocabulary: The words of each class, for familiarity.
        shortcuts: Boilerplate that gave a label away: its `phrase`, `label`, `texts` and their `share` with the label.
        validated: The class MLP as it was scored, if the model has since learned from its held-out rows too.
    """

    trained: str | None = None
    version: str | None = None
    revision: str | None = None
    class_rows: list[int] | None = None
    rows: dict[str, int] | None = None
    scores: dict[str, Any] | None = None
    edits: tuple[dict[str, Any], ...] = ()
    held_out: HeldOut | None = None
    split: Split | None = None
    vocabulary: TrainingVocabulary | None = None
    validation_outputs: ValidationOutputs | None = None
    removed: RemovedPhrases | None = None
    shortcuts: Sequence[dict[str, Any]] = ()
    validated: Params | None = None
    recipe: str | None = None

    def without_validation_scores(self) -> "Provenance":
        """Drop the scores of a model that has changed since it was scored. Its rows' familiarity still holds."""
        held = self.held_out and self.held_out._replace(confidence=np.empty(0), correct=np.empty(0, bool))
        return dataclasses.replace(self, scores=None, held_out=held)

    def having_learned(self, trained_on: Sequence[str], held_out: Sequence[str]) -> "Provenance":
        before = self.split or Split(text_keys([]), text_keys([]))
        train = np.union1d(before.train, text_keys(trained_on))
        validation = np.setdiff1d(np.union1d(before.validation, text_keys(held_out)), train)
        return dataclasses.replace(self, split=Split(train, validation))

    def trained_on(self, texts: Sequence[str], *, validated: bool = False) -> np.ndarray:
        """Whether the model has learned from the label of each text, or of a copy of it, as far as it knows.

        With `validated`, whether it had when it was scored.
        """
        if self.split is None:
            return np.zeros(len(texts), bool)
        has_learned_validation = self.validated is not None and not validated
        learned = np.concatenate(self.split) if has_learned_validation else self.split.train
        return np.isin(text_keys(texts), learned)

    def with_edit(self, kind: str, **details: Any) -> "Provenance":
        return dataclasses.replace(self, edits=(*self.edits, {"kind": kind, "date": now(), **details}))

    def described(self) -> dict[str, Any]:
        """Give the fields that go into `model.json`."""
        arrays = {field for field, _ in _ARRAYS.values()}
        return {name: value for name, value in vars(self).items() if name not in arrays}

    def arrays(self) -> dict[str, Any]:
        """Give the fields that go into `rows.safetensors`."""
        stored = {}
        for name, (field, kind) in _ARRAYS.items():
            group = getattr(self, field)
            if group is not None:
                arrays = group if kind is dict else group._asdict()
                stored[name] = {key: array for key, array in arrays.items() if array is not None}
        return stored

    @classmethod
    def restored(cls, described: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Provenance":
        fields: dict[str, Any] = {**described, "edits": tuple(described.get("edits", ()))}
        for name, (field, kind) in _ARRAYS.items():
            if name in arrays:
                fields[field] = kind(**arrays[name])
        return cls(**fields)


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
