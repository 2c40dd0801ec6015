"""Find boilerplate that gives a label away: a header, a footer or a scraper's tail."""

import collections
import math
from typing import NamedTuple

import numpy as np

from protolens_jax.text.copies import text_keys
from protolens_jax.text.stock_clauses import letters_of
from protolens_jax.training.windows import WindowSample

_FEWEST_TEXTS = 10
"""Boilerplate is in at least this many texts."""
_SHARE_OF_A_CLASS = 0.05
"""It is in at least this share of its class's texts."""
_PURITY = 0.97
"""At least this share of the texts that hold it have that class."""
_IN_PLACE = 0.9
"""This share of them hold it in the same place, which tells it from a common opinion."""
_BY_CHANCE = 1e-4
"""The probability that so many texts share a class by chance must be under this."""
_MOST_SHORTCUTS = 200
"""At most this many are kept, since each becomes a prototype."""


class Shortcut(NamedTuple):
    """Boilerplate that gives a label away: one `window` of it, its `copies`, and the `texts` that hold it.

    `share` is the share of those that have the class `label`.
    """

    window: int
    copies: list[int]
    label: int
    texts: int
    share: float


def _count_in_one_place(sample: WindowSample, windows: list[int]) -> int:
    """Count the most of these windows that have the same place, from their text's start or from its end."""
    rows = sample.owners[windows]
    from_the_end = np.cumsum(sample.counts)[rows] - windows
    from_the_start = sample.counts[rows] - from_the_end
    return int(max(np.bincount(from_the_start).max(), np.bincount(from_the_end).max()))


def find_shortcuts(sample: WindowSample, labels: np.ndarray, given: np.ndarray) -> list[Shortcut]:
    """Clauses that many different texts of one class hold in the same place, and hardly any other text does.

    `labels` are booleans, [N, C], and only the `given` rows count. Places count from a text's start or from its end.
    """
    owners = sample.owners
    _, first_copies = np.unique(text_keys(sample.texts), return_index=True)
    counts_as_a_text = given & np.isin(np.arange(len(labels)), first_copies) & (sample.counts > 1)
    copies = collections.defaultdict(list)
    for window in np.flatnonzero(counts_as_a_text[owners]).tolist():
        copies[letters_of(sample.string(window))].append(window)

    shortcuts = []
    for letters, windows in copies.items():
        if not letters or len(windows) < _FEWEST_TEXTS:
            continue
        rows = np.unique(owners[windows])
        shares = labels[rows].mean(axis=0)
        label = int(shares.argmax())
        is_common = len(rows) >= max(_FEWEST_TEXTS, _SHARE_OF_A_CLASS * labels[:, label].sum())
        is_pure = shares[label] >= _PURITY
        if not (is_common and is_pure and _count_in_one_place(sample, windows) >= _IN_PLACE * len(rows)):
            continue
        log_chance = len(rows) * math.log(labels[:, label].mean())
        if log_chance < math.log(_BY_CHANCE):
            own = next(window for window in windows if labels[owners[window], label])
            shortcuts.append(Shortcut(own, windows, label, len(rows), float(shares[label])))
    return sorted(shortcuts, key=lambda shortcut: -shortcut.texts)[:_MOST_SHORTCUTS]
