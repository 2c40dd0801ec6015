"""What an edit did: the accuracy before and after, and the given rows whose label it changed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.data.splits import Examples
from protolens_jax.predicting import predictor_of
from protolens_jax.runtime.explain.summary import as_list, label_text
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.text.display import one_line

_SHOWN = 15
"""Of the rows that became right, and of those that became wrong."""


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
    """With all the given rows whose answer `changed`. The model does not store those."""

    changed: Sequence[ChangedRow] = ()

    def __str__(self) -> str:
        change = f"{self.accuracy_before:.4f} before, {self.accuracy_after:.4f} after"
        return f"Accuracy on {self.rows:,} held-out rows: {change}\n{changes_text(self.changed)}"


def changes_text(changed: Sequence[ChangedRow]) -> str:
    lines = [f"{len(changed):,} of the given rows get another answer."]
    for right, title in ((False, "Now wrong"), (True, "Now right")):
        rows = [row for row in changed if row.right == right]
        lines += [f"{title}: {len(rows):,}"] * bool(rows)
        for row, text, _, before, after, _ in rows[:_SHOWN]:
            lines.append(f'  row {row}: {label_text(before)} -> {label_text(after)}: "{one_line(text, 70)}"')
        if rest := rows[_SHOWN:]:
            lines.append(f"  and rows {', '.join(str(row.row) for row in rest)}")
    return "\n".join(lines)


def changed_rows(old: Model, new: Model, given: Examples) -> list[ChangedRow]:
    """`given` is numbered by the classes of `new`. A rating counts as changed if it came to be right, or wrong."""
    logits = [predictor_of(model, cached=True).logits(given.texts) for model in (old, new)]
    before, after = (m.targets.named(m.targets.decide(x), m.classes) for m, x in zip((old, new), logits, strict=True))
    right = new.targets.correct(logits[1], given.labels)
    if isinstance(new.targets, Rating):
        differs = old.targets.correct(logits[0], given.labels) != right
    else:
        differs = np.array([set(as_list(a)) != set(as_list(b)) for a, b in zip(before, after, strict=True)], bool)
    labels, numbers = new.targets.named(given.labels, new.classes), given.rows().tolist()
    return [
        ChangedRow(numbers[at], given.texts[at], labels[at], before[at], after[at], bool(right[at]))
        for at in np.flatnonzero(differs).tolist()
    ]
