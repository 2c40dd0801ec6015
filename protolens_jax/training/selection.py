"""Choose each class's prototypes: whole phrases that between them cover the subjects of the windows that lean to it."""

import heapq
from typing import NamedTuple

import numpy as np

from protolens_jax.text.windows import Cutter
from protolens_jax.training.anchors import SAME_SUBJECT
from protolens_jax.training.candidates import phrase_key
from protolens_jax.training.phrases import FRAGMENT, WEAK, Grader

SOME_LEANING = 0.05
_CLEAR_LEANING = 0.9
"""A phrase that leans less is partly a mention, and would match other mentions of its subject."""
_UNRELATED, _COVERED = 0.25, 0.6
"""A phrase covers a window in part from the first cosine of their subjects, and in full from the second."""
_FEWEST = 3


class Pool(NamedTuple):
    """Distinct `phrases` of one class, with the `windows` that they are from and their `grades`."""

    phrases: list[str]
    windows: np.ndarray
    grades: np.ndarray

    def take(self, places: np.ndarray) -> "Pool":
        return Pool([self.phrases[at] for at in places], self.windows[places], self.grades[places])


def pool_of(
    grader: Grader, cutter: Cutter, windows: np.ndarray, leanings: np.ndarray, size: int, taken: set[str]
) -> Pool:
    """Up to `size` of the shuffled `windows`, the likeliest to read well first. Their keys are added to `taken`."""
    clear, rows, others = leanings >= _CLEAR_LEANING, list[tuple[str, int, int]](), []

    def add(window: int, grade: int) -> None:
        phrase, more = grader.phrase(window)
        if (key := phrase_key(phrase, cutter)) not in taken:
            taken.add(key)
            rows.append((phrase, window, grade + more))

    for window in windows[clear].tolist():
        if len(rows) >= size:
            break
        add(window, 0) if grader.is_whole(window) else others.append(window)
    weak = windows[~clear][np.argsort(-leanings[~clear], kind="stable")].tolist()
    for window, grade in [*((window, FRAGMENT) for window in others), *((window, WEAK) for window in weak)]:
        if len(rows) >= size // 4:
            break
        add(window, grade + FRAGMENT * (grade == WEAK and not grader.is_whole(window)))
    return Pool([row[0] for row in rows], *(np.array([row[at] for row in rows], np.intp) for at in (1, 2)))


def covering(
    points: np.ndarray,
    leanings: np.ndarray,
    options: np.ndarray,
    grades: np.ndarray,
    held: np.ndarray,
    n: int,
    *,
    exactly: bool,
) -> list[int]:
    """Up to `n` of the `options`, each of which adds most to the cover of `points` that those before and `held` give.

    All are subjects. This is greedy facility location. Better grades go first. Unless there must be `exactly` so many,
    none says the same as another, and there are fragments only where a class would otherwise have very few.
    """
    weights = np.sqrt(leanings * (leanings >= min(SOME_LEANING, leanings.max(initial=0))))
    cover = (points @ held.T).clip(_UNRELATED, _COVERED).max(axis=1, initial=_UNRELATED)
    repeats, chosen = (options @ held.T).max(axis=1, initial=-1.0), list[int]()
    for distinct, grade in [(apart, grade) for apart in (True, False)[: 1 + exactly] for grade in np.unique(grades)]:
        wanted = n if exactly or grade < FRAGMENT else min(n, max(_FEWEST, (n + len(held)) // 3) - len(held))
        if len(chosen) >= wanted:
            continue
        members = np.setdiff1d(np.flatnonzero(grades == grade), chosen)
        covers = (options[members] @ points.T).clip(_UNRELATED, _COVERED)
        # A gain can only fall as others are chosen, so one that is worked out again and still leads is the best.
        waiting = [(-np.inf, place) for place in range(len(members))]
        while waiting and len(chosen) < wanted:
            place = heapq.heappop(waiting)[1]
            if distinct and repeats[members[place]] >= SAME_SUBJECT:
                continue
            entry = (-float(np.maximum(covers[place] - cover, 0) @ weights), place)
            if waiting and entry > waiting[0]:
                heapq.heappush(waiting, entry)
                continue
            chosen.append(int(members[place]))
            cover, repeats = np.maximum(cover, covers[place]), np.maximum(repeats, options @ options[chosen[-1]])
    return chosen
