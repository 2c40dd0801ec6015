"""Choose one class's prototypes: whole phrases that between them cover the subjects of the windows that lean to it."""

import heapq
import itertools
from typing import NamedTuple

import numpy as np

from protolens_jax.text.cutter import Cutter
from protolens_jax.training.alignment import SAME_SUBJECT
from protolens_jax.training.candidates import phrase_key
from protolens_jax.training.grading import FRAGMENT, WEAK, Grader

SOME_LEANING = 0.05
"""A window needs to be covered by a prototype if it leans to the class by this much."""
_CLEAR_LEANING = 0.9
"""A phrase that leans less is partly a mention, and would match other mentions of its subject."""
_UNRELATED = 0.25
"""A phrase starts to cover a window at this cosine of their subjects."""
_COVERED = 0.6
"""It covers the window in full at this one."""
_FEWEST_PROTOTYPES = 3
"""Fragments are allowed where a class would otherwise have fewer prototypes than this."""


class CandidatePool(NamedTuple):
    """Distinct `phrases` of one class, with the `windows` that they are from and their `grades`."""

    phrases: list[str]
    windows: np.ndarray
    grades: np.ndarray

    def take(self, places: np.ndarray) -> "CandidatePool":
        return CandidatePool([self.phrases[at] for at in places], self.windows[places], self.grades[places])


def candidate_pool(
    grader: Grader, cutter: Cutter, windows: np.ndarray, leanings: np.ndarray, size: int, taken: set[str]
) -> CandidatePool:
    """Take up to `size` of the shuffled `windows`, the likeliest to read well first.

    Their keys are added to `taken`.
    """
    phrases: list[str] = []
    sources: list[int] = []
    grades: list[int] = []

    def add(window: int, grade: int) -> None:
        phrase, further_faults = grader.phrase(window)
        key = phrase_key(phrase, cutter)
        if key not in taken:
            taken.add(key)
            phrases.append(phrase)
            sources.append(window)
            grades.append(grade + further_faults)

    is_clear = leanings >= _CLEAR_LEANING
    fragments = []
    for window in windows[is_clear].tolist():
        if len(phrases) >= size:
            break
        if grader.is_whole(window):
            add(window, 0)
        else:
            fragments.append(window)

    # Worse phrases fill the pool up to a quarter of its size.
    for window in fragments:
        if len(phrases) >= size // 4:
            break
        add(window, FRAGMENT)
    for window in windows[~is_clear][np.argsort(-leanings[~is_clear], kind="stable")].tolist():
        if len(phrases) >= size // 4:
            break
        add(window, WEAK if grader.is_whole(window) else WEAK + FRAGMENT)
    return CandidatePool(phrases, np.array(sources, np.intp), np.array(grades, np.intp))


def greedy_cover(
    points: np.ndarray,
    leanings: np.ndarray,
    options: np.ndarray,
    grades: np.ndarray,
    held: np.ndarray,
    n: int,
    *,
    exactly: bool,
) -> list[int]:
    """Choose up to `n` of the `options` by greedy facility location, so that they and `held` cover the `points`.

    All three are subject vectors. Better grades go first. Unless there must be `exactly` so many, none says the same as
    another, and there are fragments only where a class would otherwise have very few.
    """
    weights = np.sqrt(leanings * (leanings >= min(SOME_LEANING, leanings.max(initial=0))))
    cover = (points @ held.T).clip(_UNRELATED, _COVERED).max(axis=1, initial=_UNRELATED)
    repeats = (options @ held.T).max(axis=1, initial=-1.0)
    most_with_fragments = min(n, max(_FEWEST_PROTOTYPES, (n + len(held)) // 3) - len(held))
    chosen: list[int] = []
    for must_differ, grade in itertools.product((True, False) if exactly else (True,), np.unique(grades)):
        wanted = n if exactly or grade < FRAGMENT else most_with_fragments
        if len(chosen) >= wanted:
            continue
        members = np.setdiff1d(np.flatnonzero(grades == grade), chosen)
        covers = (options[members] @ points.T).clip(_UNRELATED, _COVERED)
        # A gain can only fall as others are chosen, so one that is worked out again and still leads is the best.
        waiting = [(-np.inf, place) for place in range(len(members))]
        while waiting and len(chosen) < wanted:
            _, place = heapq.heappop(waiting)
            if must_differ and repeats[members[place]] >= SAME_SUBJECT:
                continue
            gain = float(np.maximum(covers[place] - cover, 0) @ weights)
            if waiting and (-gain, place) > waiting[0]:
                heapq.heappush(waiting, (-gain, place))
                continue
            chosen.append(int(members[place]))
            cover = np.maximum(cover, covers[place])
            repeats = np.maximum(repeats, options @ options[chosen[-1]])
    return chosen
