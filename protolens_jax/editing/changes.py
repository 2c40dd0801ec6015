"""What an edit did: the accuracy before and after, and the given rows whose label it changed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.data.splits import Examples
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.runtime.display import are_the_same_labels, label_text
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.runtime.visible import one_line

_SHOWN = 15
"""This many rows are shown in full, of those that became right and of those that became wrong."""


class ChangedRow(NamedTuple):
    """A row that gets another answer. `row` is its number in a table, or its place from 1 among the texts given."""

    row: int
    text: str
    label: Any
    before: Any
    after: Any
    right: bool
    """Whether the new answer is right."""


class Accuracies(NamedTuple):
    """The accuracy of a model and of its edited copy, on the same `rows`, which had no part in the edit."""

    accuracy_before: float
    accuracy_after: float
    rows: int


class Edit(Accuracies):
    """What an edit did: its accuracies, and the given rows whose answer `changed`. The model does not store those."""

    changed: Sequence[ChangedRow] = ()

    def __str__(self) -> str:
        change = f"{self.accuracy_before:.4f} before, {self.accuracy_after:.4f} after"
        return f"Accuracy on {self.rows:,} held-out rows: {change}\n{changes_text(self.changed)}"


def changes_text(changed: Sequence[ChangedRow]) -> str:
    lines = [f"{len(changed):,} of the given rows get another answer."]
    for right, title in ((False, "Now wrong"), (True, "Now right")):
        rows = [row for row in changed if row.right == right]
        if rows:
            lines.append(f"{title}: {len(rows):,}")
        for row, text, _, before, after, _ in rows[:_SHOWN]:
            lines.append(f'  row {row}: {label_text(before)} -> {label_text(after)}: "{one_line(text, 70)}"')
        if rest := rows[_SHOWN:]:
            lines.append(f"  and rows {', '.join(str(row.row) for row in rest)}")
    return "\n".join(lines)


def changed_rows(old: Model, new: Model, given: Examples) -> list[ChangedRow]:
    """List the `given` rows that get another answer. A rating counts as changed if it came to be right, or wrong."""
    old_logits = predictor_of(old, cached=True).logits(given.texts)
    new_logits = predictor_of(new, cached=True).logits(given.texts)
    before = old.targets.named(old.targets.decide(old_logits), old.classes)
    after = new.targets.named(new.targets.decide(new_logits), new.classes)
    right = new.targets.correct(new_logits, given.labels)
    if isinstance(new.targets, Rating):
        differs = old.targets.correct(old_logits, given.labels) != right
    else:
        differs = ~np.fromiter(map(are_the_same_labels, before, after), bool)
    labels = new.targets.named(given.labels, new.classes)
    numbers = given.rows().tolist()
    return [
        ChangedRow(numbers[at], given.texts[at], labels[at], before[at], after[at], bool(right[at]))
        for at in np.flatnonzero(differs).tolist()
    ]
