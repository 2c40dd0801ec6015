"""The terms of one text's logits, and the stretches of text that they belong to."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protolens_jax.text.words import Span


class Shares(NamedTuple):
    """One entry for each window that a prototype scored, in the order of the windows.

    `fractions` are of that prototype's score, and add up to one for each prototype.
    """

    windows: np.ndarray
    prototypes: np.ndarray
    fractions: np.ndarray
    cosines: np.ndarray


@dataclasses.dataclass
class Stretch:
    """Text that gets one figure. `entry` is the entry of `Shares` that it is named after."""

    start: int
    end: int
    entry: int
    windows: list[int]
    effects: np.ndarray


def _leading_entries(shares: Shares, terms: np.ndarray, supports: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """For each window, the entry that pushes hardest in the direction that the window pushes as a whole."""
    direction = np.repeat(np.sign(np.add.reduceat(supports, firsts)), np.diff(firsts, append=len(supports)))
    return np.lexsort((-terms.max(axis=1), -supports * direction, shares.windows))[firsts]


def _apart(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Stretches that do not overlap, from windows, strongest first, that may.

    A window that overlaps stronger ones joins the one that it overlaps most. That one grows over any of the
    window's text that is still free, so every scored word stays under some stretch.
    """
    holder = np.full(max(stretch.end for stretch in stretches), -1)
    kept: list[Stretch] = []
    joining = []
    for stretch in stretches:
        if (holder[stretch.start : stretch.end] < 0).all():
            holder[stretch.start : stretch.end] = len(kept)
            kept.append(stretch)
        else:
            joining.append(stretch)
    for stretch in joining:
        under = holder[stretch.start : stretch.end]
        held = np.flatnonzero(under >= 0)
        numbers, sizes = np.unique(under[held], return_counts=True)
        host = kept[numbers[sizes.argmax()]]
        host.windows += stretch.windows
        host.effects = host.effects + stretch.effects
        # Free text goes to the stretch before it within the window, or else to the first.
        under[:] = under[held[np.maximum(np.searchsorted(held, np.arange(len(under)), "right") - 1, 0)]]
        for number in numbers.tolist():
            places = stretch.start + np.flatnonzero(under == number)
            kept[number].start = min(kept[number].start, int(places[0]))
            kept[number].end = max(kept[number].end, int(places[-1]) + 1)
    return kept


def _grown(stretches: Sequence[Stretch], shares: Shares, supports: np.ndarray) -> Iterator[Stretch]:
    """Stretches in the text's order, with neighbours joined where they are named after the same prototype."""
    last, *rest = stretches
    for stretch in rest:
        same = shares.prototypes[stretch.entry] == shares.prototypes[last.entry]
        if same and min(stretch.windows) <= max(last.windows) + 1:
            last.end, last.effects = stretch.end, last.effects + stretch.effects
            last.entry = max(last.entry, stretch.entry, key=lambda entry: abs(supports[entry]))
            last.windows += stretch.windows
        else:
            yield last
            last = stretch
    yield last


def stretches_of(shares: Shares, effects: np.ndarray, windows: Sequence[Span], direction: np.ndarray) -> list[Stretch]:
    """Disjoint stretches whose `effects` add up to those of all prototypes, [K, C].

    A stretch's support is its effects times `direction`, [C]. The first has the most, either way.
    """
    terms = effects[shares.prototypes] * shares.fractions[:, None]
    counted = terms.any(axis=1)
    if not counted.any():
        return []
    entries, terms, some = np.flatnonzero(counted), terms[counted], Shares(*(part[counted] for part in shares))
    supports = terms @ direction
    numbers, firsts = np.unique(some.windows, return_index=True)
    found = [
        Stretch(windows[number][0], windows[number][1], entry, [number], total)
        for number, entry, total in zip(
            numbers.tolist(),
            _leading_entries(some, terms, supports, firsts).tolist(),
            np.add.reduceat(terms, firsts),
            strict=True,
        )
    ]

    def weakness(stretch: Stretch) -> tuple[float, float]:
        return -abs(stretch.effects @ direction), -stretch.effects.max()

    if any(before.end > after.start for before, after in itertools.pairwise(found)):
        found = sorted(_apart(sorted(found, key=weakness)), key=lambda stretch: stretch.start)
    joined = sorted(_grown(found, some, supports), key=weakness)
    return [dataclasses.replace(stretch, entry=int(entries[stretch.entry])) for stretch in joined]
