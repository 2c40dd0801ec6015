"""What a model records of its training and its edits."""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..text.copies import text_keys
from .removed import Removed
from .tensors import Params
from .wording import Wording


class Split(NamedTuple):
    """The sorted `text_keys` of the texts that a model has trained on, and of those that it was held out from."""

    train: np.ndarray
    validation: np.ndarray


class HeldOut(NamedTuple):
    """How the model did on each held-out row. It sets the bar for a review. Rows with no label have only the last."""

    confidence: np.ndarray
    correct: np.ndarray
    familiarity: np.ndarray


class Readings(NamedTuple):
    """What each of R readers made of the N held-out rows, without their texts. A student in front comes second.

    Attributes:
        keys: The rows' `text_keys`.
        labels: Of the first rows.
        drawn: Whether those were drawn from the transformer's probabilities, for want of real ones.
        lengths: In characters.
        scores: The prototypes', [R, N, K].
        likeness: What `likeness_of` gave, [R, N, 2].
        unknown: The share of each row's words that a student does not know.
        folds: Their number, if the rows were each held out of one model of a cross-validation.
    """

    keys: np.ndarray
    labels: np.ndarray
    drawn: np.ndarray
    lengths: np.ndarray
    scores: np.ndarray
    likeness: np.ndarray
    unknown: np.ndarray
    folds: np.ndarray | None = None


_ARRAYS: dict[str, Any] = {
    "held_out": HeldOut, "readings": Readings, "removed": Removed, "split": Split, "wording": Wording,
}  # fmt: skip
_PLAIN_ARRAYS = ("validated",)


@dataclasses.dataclass(frozen=True, eq=False)
class Provenance:
    """A model in format 1 or 2 has the defaults.

    Attributes:
        trained: When, in UTC.
        version: Of the package that trained it.
        revision: The commit on the hub that its encoder came from.
        class_rows: The training rows that have each class.
        rows: The `training` and `validation` rows, and any that were `guessed`.
        scores: The metrics on the rows that were last held out, in training or in an edit.
        edits: Each edit and update, oldest first, as plain JSON values with a `kind` and a `date`.
        split: The texts that it has trained on and been judged on, so that later scores can keep the two apart.
        wording: The words of each class, for familiarity.
        shortcuts: Boilerplate that gave a label away: its `phrase`, `label`, `texts` and their `share` with the label.
        validated: The leaning as it was scored, if the model has since learned from its held-out rows too.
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
    wording: Wording | None = None
    readings: Readings | None = None
    removed: Removed | None = None
    shortcuts: Sequence[dict[str, Any]] = ()
    validated: Params | None = None

    def without_promises(self) -> "Provenance":
        """For a model that is no longer the one that was scored. How familiar its held-out rows were still holds."""
        held = self.held_out and self.held_out._replace(confidence=np.empty(0), correct=np.empty(0, bool))
        return dataclasses.replace(self, scores=None, held_out=held)

    def having_learned(self, trained_on: Sequence[str], held_out: Sequence[str]) -> "Provenance":
        before = self.split or Split(text_keys([]), text_keys([]))
        train = np.union1d(before.train, text_keys(trained_on))
        return dataclasses.replace(
            self, split=Split(train, np.setdiff1d(np.union1d(before.validation, text_keys(held_out)), train))
        )

    def trained_on(self, texts: Sequence[str], *, validated: bool = False) -> np.ndarray:
        """Whether the model has learned from the label of each text, or of a copy of it, as far as it knows.

        With `validated`, whether it had when it was scored.
        """
        if self.split is None:
            return np.zeros(len(texts), bool)
        late = self.validated is not None and not validated
        return np.isin(text_keys(texts), np.concatenate(self.split) if late else self.split.train)

    def with_edit(self, kind: str, **details: Any) -> "Provenance":
        return dataclasses.replace(self, edits=(*self.edits, {"kind": kind, "date": now(), **details}))

    def described(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in (*_ARRAYS, *_PLAIN_ARRAYS)}

    def arrays(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in _ARRAYS}
        fields = {name: part._asdict().items() for name, part in parts.items() if part is not None}
        plain = {name: part for name in _PLAIN_ARRAYS if (part := getattr(self, name)) is not None}
        return {name: {key: x for key, x in own if x is not None} for name, own in fields.items()} | plain

    @classmethod
    def restored(cls, described: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Provenance":
        fields: dict[str, Any] = {**described, "edits": tuple(described.get("edits", ()))}
        return cls(
            **fields, **{name: _ARRAYS[name](**parts) if name in _ARRAYS else parts for name, parts in arrays.items()}
        )


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
