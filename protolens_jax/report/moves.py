"""What moved in an explanation when its text was changed."""

import collections
from typing import Any, NamedTuple

from protolens_jax.report.rendering import plus_sign
from protolens_jax.runtime.display import (
    Explained,
)

_LEAST_MOVE = 0.05
"""A smaller change in a reason's support is not shown."""
_MOST_MOVES = 8
"""At most this many changes are shown."""


class Move(NamedTuple):
    """What a stretch gave the label before and after, or None where it was no reason."""

    text: str
    before: float | None
    after: float | None

    @property
    def size(self) -> float:
        return (self.after or 0.0) - (self.before or 0.0)


class Change(NamedTuple):
    """How the probability of `label` moved when a text was changed. With several labels, `rival` is None."""

    label: Any
    rival: Any
    before: str
    after: str
    moves: list[Move]
    new_reader: str | None


def _sides(before: Explained, after: Explained) -> tuple[Any, Any]:
    """Choose the label to follow, and its rival: the class that is plus or, of several, the one that moved most."""
    if before.scale:
        return "rating", None
    if before.views[0].of_several:
        moved = {name: abs(after.probabilities[name] - earlier) for name, earlier in before.probabilities.items()}
        return max(moved, key=moved.__getitem__), None
    label = before.label
    rival = after.rival if after.label == label else after.label
    return (label, rival) if plus_sign(before, label, rival) > 0 else (rival, label)


def _support_by_text(explanation: Explained, label: Any, rival: Any) -> dict[str, float]:
    totals = collections.defaultdict[str, float](float)
    for reason in explanation.reasons:
        totals[reason.text] += reason.contributions[label] - reason.contributions.get(rival, 0.0)
    return totals


def compare_explanations(before: Explained, after: Explained) -> Change:
    """Compare two explanations."""
    label, rival = _sides(before, after)
    old = _support_by_text(before, label, rival)
    new = _support_by_text(after, label, rival)
    moves = [Move(text, old.get(text), new.get(text)) for text in old | new]
    moves.sort(key=lambda move: -abs(move.size))
    shown = [move for move in moves[:_MOST_MOVES] if abs(move.size) >= _LEAST_MOVE]

    def figure(explanation: Explained) -> str:
        return f"{explanation.label:.2f}" if explanation.scale else f"{explanation.probabilities[label]:.1%}"

    new_reader = after.reader if after.reader != before.reader else None
    return Change(label, rival, figure(before), figure(after), shown, new_reader)
