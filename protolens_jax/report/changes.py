"""What moved when a text was changed."""

import collections
from typing import Any, NamedTuple

from protolens_jax.runtime.explain.summary import Explained, as_list

_LEAST_MOVE, _MOST_MOVES = 0.05, 8


class Move(NamedTuple):
    """What a stretch gave the label before and after, or None where it was no reason."""

    text: str
    before: float | None
    after: float | None

    @property
    def size(self) -> float:
        return (self.after or 0.0) - (self.before or 0.0)


class Change(NamedTuple):
    """Of `label`, and of the evidence for it over `rival`, which is None with several labels."""

    label: Any
    rival: Any
    before: str
    after: str
    moves: list[Move]
    new_reader: str | None


def change(before: Explained, after: Explained) -> Change:
    """It follows the earlier verdict or, with several labels, the label whose probability moved most."""
    if before.scale:
        label, rival = "rating", None
    elif before.views[0].of_several:
        label = max(before.probabilities, key=lambda name: abs(after.probabilities[name] - before.probabilities[name]))
        rival = None
    else:
        label, rival = before.label, before.rival if after.label == before.label else as_list(after.label)[0]
    old, new = collections.defaultdict[str, float](float), collections.defaultdict[str, float](float)
    for totals, explanation in ((old, before), (new, after)):
        for reason in explanation.reasons:
            totals[reason.text] += reason.contributions[label] - reason.contributions.get(rival, 0.0)
    moves = sorted((Move(text, old.get(text), new.get(text)) for text in old | new), key=lambda move: -abs(move.size))
    shown = [move for move in moves[:_MOST_MOVES] if abs(move.size) >= _LEAST_MOVE]
    then, now = (f"{x.label:.2f}" if x.scale else f"{x.probabilities[label]:.1%}" for x in (before, after))
    return Change(label, rival, then, now, shown, after.reader if after.reader != before.reader else None)
