"""What a model records of its training and its edits."""

import dataclasses
import datetime
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from protolens_jax import __version__
from protolens_jax.data.labels import class_counts
from protolens_jax.data.splits import Examples, Split, stratified_sample, text_keys
from protolens_jax.data.wording import Wording


class HeldOut(NamedTuple):
    """How the model did on each held-out row. It sets the bar for a review."""

    confidence: np.ndarray
    correct: np.ndarray
    familiarity: np.ndarray


_ARRAYS: dict[str, Any] = {"held_out": HeldOut, "split": Split, "wording": Wording}
_WORDING_ROWS = 50_000


@dataclasses.dataclass(frozen=True, eq=False)
class Provenance:
    """A model in format 1 or 2 has the defaults.

    Attributes:
        trained: When, in UTC.
        version: Of the package that trained it.
        class_rows: The training rows that have each class.
        rows: The `training` and `validation` rows.
        scores: The metrics on the rows that were last held out, in training or in an edit.
        edits: Each edit and update, oldest first, as plain JSON values with a `kind` and a `date`.
        split: The texts that it has trained on and been judged on, so that later scores can keep the two apart.
        wording: The words of each class, for familiarity.
    """

    trained: str | None = None
    version: str | None = None
    class_rows: list[int] | None = None
    rows: dict[str, int] | None = None
    scores: dict[str, Any] | None = None
    edits: tuple[dict[str, Any], ...] = ()
    held_out: HeldOut | None = None
    split: Split | None = None
    wording: Wording | None = None

    def with_edit(self, kind: str, **details: Any) -> "Provenance":
        return dataclasses.replace(self, edits=(*self.edits, {"kind": kind, "date": now(), **details}))

    def described(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _ARRAYS}

    def arrays(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in _ARRAYS}
        return {name: part._asdict() for name, part in parts.items() if part is not None}

    @classmethod
    def restored(cls, described: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Provenance":
        fields: dict[str, Any] = {**described, "edits": tuple(described.get("edits", ()))}
        return cls(**fields, **{name: _ARRAYS[name](**parts) for name, parts in arrays.items()})

    def after_training(self, train: Examples, validation: Examples, classes: np.ndarray) -> "Provenance":
        before = self.split or Split(text_keys([]), text_keys([]))
        trained_on = np.union1d(before.train, text_keys(train.texts))
        held = np.setdiff1d(np.union1d(before.validation, text_keys(validation.texts)), trained_on)
        some = stratified_sample(train, _WORDING_ROWS, 0)
        labels = some.labels if some.labels.ndim == 2 else some.labels[:, None] == np.arange(len(classes))
        return dataclasses.replace(
            self,
            wording=Wording.of(some.texts, labels, classes.tolist(), self.wording),
            trained=now(),
            version=__version__,
            class_rows=class_counts(train.labels, len(classes)).tolist(),
            rows={"training": len(train), "validation": len(validation)},
            split=Split(trained_on, held),
        )


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
