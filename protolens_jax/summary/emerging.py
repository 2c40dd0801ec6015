"""Subjects that many texts raise, and that no prototype covers.

The subjects' axes were measured on the training texts, so they show little of what is new. Words do: a subject is a
group of words that are far commoner than in training, and whose clauses are alike.
"""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.stats import binom

from protolens_jax.runtime.space import normalised
from protolens_jax.runtime.wording import Wording, words_of

_BY_CHANCE, _RISE, _MOST_WORDS = 0.002, 4, 300
_ALIKE, _MEMBER, _COVERED = 0.3, 0.35, 0.7
"""Cosines: of two words' clauses, of a clause with its subject, and of a subject with a prototype."""
_MOST_SUBJECTS, _FEWEST_TEXTS, _LEAST_SHARE = 10, 5, 0.005


class Clauses(NamedTuple):
    """Windows of some `texts`: the place of the text of each, its offsets there, and its subject."""

    texts: Sequence[str]
    owners: np.ndarray
    offsets: np.ndarray
    subjects: np.ndarray

    def words(self, window: int) -> set[str]:
        start, end = self.offsets[window]
        return words_of(self.texts[self.owners[window]][start:end])


class NewSubjects(NamedTuple):
    words: list[set[str]]
    centres: np.ndarray

    def members(self, clauses: Clauses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The windows that lie near a subject and hold one of its words, those subjects, and the cosines."""
        cosines = clauses.subjects @ self.centres.T
        windows, own = np.nonzero(cosines >= _MEMBER)
        pairs = zip(windows.tolist(), own.tolist(), strict=True)
        kept = np.array([bool(clauses.words(window) & self.words[at]) for window, at in pairs], bool)
        return windows[kept], own[kept], cosines[windows[kept], own[kept]]


def _risen_words(each: Sequence[set[str]], wording: Wording) -> set[str]:
    """Those that so many more of `each` text's words hold than training's did, that it is not chance."""
    counts = collections.Counter(word for own in each for word in own)
    words = [word for word, count in counts.items() if count >= _FEWEST_TEXTS]
    now, (then, trained) = np.array([counts[word] for word in words]), wording.texts_with(words)
    chances = binom.sf(now - 1, now + then, len(each) / (len(each) + trained))
    risen = np.flatnonzero((chances < _BY_CHANCE) & (now * trained >= _RISE * then * len(each)))
    return {words[at] for at in risen[np.argsort(chances[risen], kind="stable")][:_MOST_WORDS]}


def new_subjects(clauses: Clauses, wording: Wording | None, phrases: np.ndarray) -> NewSubjects:
    """The commonest first. `phrases` are the prototypes' subjects."""
    each, holding = list(map(words_of, clauses.texts)), collections.defaultdict(list)
    risen = set() if wording is None else _risen_words(each, wording)
    for window in np.flatnonzero(np.array([bool(own & risen) for own in each])[clauses.owners]).tolist():
        for word in sorted(clauses.words(window) & risen):
            holding[word].append(window)
    if not (words := np.array(list(holding), object)).size:
        return NewSubjects([], phrases[:0])
    means = normalised(np.array([clauses.subjects[own].sum(axis=0) for own in holding.values()]))
    tree = linkage(np.vstack([means, means[:1]]), "average", "euclidean")  # It needs two.
    groups = fcluster(tree, (2 - 2 * _ALIKE) ** 0.5, "distance")[:-1]
    found = NewSubjects(
        [set(words[groups == group]) for group in np.unique(groups)],
        normalised(np.array([means[groups == group].sum(axis=0) for group in np.unique(groups)])),
    )
    windows, own, _ = found.members(clauses)
    sizes = np.array([len(set(clauses.owners[windows[own == at]])) for at in range(len(found.words))])
    sizes *= (found.centres @ phrases.T).max(axis=1) < _COVERED
    kept = np.argsort(-sizes, kind="stable")[: (sizes >= max(_FEWEST_TEXTS, _LEAST_SHARE * len(each))).sum()]
    return NewSubjects([found.words[at] for at in kept[:_MOST_SUBJECTS]], found.centres[kept[:_MOST_SUBJECTS]])
