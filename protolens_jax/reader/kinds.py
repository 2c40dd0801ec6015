"""What a stretch of words can do, and the label that this gives it in a summary."""

import enum

import numpy as np

from protolens_jax.runtime.errors import ProtoLensError


class Kind(enum.IntEnum):
    """The outputs of the reader's head."""

    NEGATIVE = 0
    NEUTRAL = 1
    POSITIVE = 2
    REQUEST = 3
    MENTION = 4
    """It only names a thing, as "Management" does."""
    NOTHING = 5
    """It says that there is nothing to name."""
    PLACEHOLDER = 6
    """It stands in for an answer, as "N/A" does."""
    REPLY = 7
    """It is from the business's own reply to a review."""


MOODS = (Kind.NEGATIVE, Kind.NEUTRAL, Kind.POSITIVE)
LABELS = ("negative", "neutral", "positive", "request")
"""A summary's labels. Each has the number of the kind of its name."""

_ANSWERS = {
    None: {},
    "complaints": {Kind.MENTION: Kind.NEGATIVE},
    "praise": {Kind.MENTION: Kind.POSITIVE, Kind.NOTHING: Kind.NEGATIVE},
}
"""The kinds that take their mood from the question, for each thing that a question can ask for."""


def check_asked_for(asked_for: object) -> None:
    if asked_for not in list(_ANSWERS):
        raise ProtoLensError(f"asked_for must be 'complaints', 'praise' or None, and is {asked_for!r}.")


def labels_of(kinds: np.ndarray, asked_for: str | None) -> np.ndarray:
    """Give each kind the number of its label, in answer to a question that asked for complaints, praise or neither."""
    table = np.full(len(Kind), Kind.NEUTRAL)
    table[: len(LABELS)] = range(len(LABELS))
    for kind, label in _ANSWERS[asked_for].items():
        table[kind] = label
    return table[kinds]
