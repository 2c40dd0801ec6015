"""Find out whether the classes are moods and, if they are, label made-up clauses for the class MLP to learn from.

Where the classes are topics or intents, a mention is evidence, and there are no made-up clauses.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.data.splits import Examples, Origin, stratified_order
from protolens_jax.runtime.space import normalised
from protolens_jax.runtime.targets import Targets
from protolens_jax.text.ragged import runs
from protolens_jax.training import made_up
from protolens_jax.training.made_up import COMPLAINT, FACT, PRAISE
from protolens_jax.training.sample import Sample

_MOST_TEXTS = 2000
"""More texts show the classes' moods, and name the same things, no better."""
_CLEAR_MOOD = 0.15
"""The mean mood of a class's texts, from -1 to 1, beyond which it is a class of praise or of complaint."""
_EXPLAINED = 0.25
"""The classes are moods if they explain this share of the variance in the texts' moods."""
_MOST_CLASSES = 11
"""Of a scale. More classes than that are about things, though some of the things may be unwelcome."""
_MOST_UNDONE = 2000

Embed = Callable[[Sequence[str]], np.ndarray]


class ClauseLabels(NamedTuple):
    """Embeddings of made-up clauses, and what the class MLP may say of them.

    Attributes:
        framed: Praise, complaints and plain facts about the things that the texts name, [N, D].
        allowed: The classes, and last the neutral, that each of those may lean to, [N, C + 1].
        people: Sentences that only say who someone is, which are all neutral.
        negated: Real clauses with one negation.
        undone: The same clauses without it. Each must not lean the way that it did.
    """

    framed: np.ndarray
    allowed: np.ndarray
    people: np.ndarray
    negated: np.ndarray
    undone: np.ndarray


def moods_of(embeddings: np.ndarray, embed: Embed) -> np.ndarray:
    """From -1 for a complaint to 1 for praise, by a ridge regression on general frames. It needs no labels."""
    frames = made_up.in_frames()
    known, moods = embed(frames.clauses).astype(np.float32), np.array([-1.0, 1.0, 0.0], np.float32)[frames.moods]
    centre = known.mean(axis=0)
    known = normalised(known - centre)
    direction = np.linalg.solve(known.T @ known + np.eye(known.shape[1], dtype=np.float32), known.T @ moods)
    return np.clip(2 * normalised(embeddings.astype(np.float32) - centre) @ direction, -1, 1)


def _moods_of_classes(sample: Sample, rows: np.ndarray, members: np.ndarray, embed: Embed) -> np.ndarray | None:
    """The mood of each class, if the classes are moods. `members` says which classes each of the `rows` has."""
    windows, owners = runs(np.cumsum(sample.counts)[rows] - sample.counts[rows], sample.counts[rows])
    moods = np.bincount(owners, moods_of(sample.embeddings[windows], embed), len(rows)) / sample.counts[rows]
    means = moods @ members / np.maximum(members.sum(axis=0), 1)
    explained = np.var(members @ means) / (np.var(moods) + 1e-9)
    by_chance = (members.shape[1] - 1) / max(len(rows) - 1, 1) * (len(rows) > 2 * members.shape[1])
    if explained < _EXPLAINED + by_chance or means.max() < _CLEAR_MOOD / 3 or means.min() > 0:
        return None
    if np.ptp(means) < 2 * _CLEAR_MOOD:
        return None
    places = (means - means.min()) / np.ptp(means)
    return np.where(places < 1 / 3, COMPLAINT, np.where(places > 2 / 3, PRAISE, FACT))


def clause_labels(
    sample: Sample, known: np.ndarray, more_texts: Sequence[str], targets: Targets, n_classes: int, embed: Embed
) -> ClauseLabels | None:
    """None unless the classes are moods. Only the `known` rows' labels are read. `more_texts` name more things."""
    if targets.several or n_classes > _MOST_CLASSES:
        return None
    given = np.flatnonzero(known & ~sample.rows.of_origin(Origin.GUESSED) & (sample.counts > 0))
    ordered = given[stratified_order(sample.rows.labels[given], 0)]
    rows = ordered[:_MOST_TEXTS]
    moods = _moods_of_classes(sample, rows, targets.indicators(sample.rows.labels[rows], n_classes), embed)
    if moods is None:
        return None

    nouns = made_up.nouns_of([*sample.rows.take(rows).texts, *more_texts[:_MOST_TEXTS]])
    labelled: Examples = sample.rows.take(ordered[: 10 * _MOST_TEXTS])
    text_moods = moods[targets.indicators(labelled.labels, n_classes).argmax(axis=1)]
    framed = made_up.in_frames(nouns, made_up.telling_adjectives(labelled.texts, text_moods.tolist()))
    allowed = np.append(moods, FACT) == np.array(framed.moods)[:, None]

    windows = np.flatnonzero(np.isin(sample.owners, rows)).tolist()
    undone: list[Any] = [(window, clause) for window in windows if (clause := made_up.undone(sample.string(window)))]
    windows, clauses = ([pair[at] for pair in undone[:_MOST_UNDONE]] for at in (0, 1))
    people = embed(made_up.about_people(nouns))
    return ClauseLabels(embed(framed.clauses), allowed, people, sample.embeddings[windows], embed(clauses))
