"""Choose the default recipe's prototypes: real phrases that are pinned, and then those that cover each class."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.data.splits import Origin
from protolens_jax.runtime.space import centred, class_probabilities, subjects_of
from protolens_jax.runtime.tensors import Params
from protolens_jax.training.candidates import MOST_CANDIDATES, Candidates, allocate_prototypes, phrase_key
from protolens_jax.training.cover import SOME_LEANING, CandidatePool, candidate_pool, greedy_cover
from protolens_jax.training.grading import Grader
from protolens_jax.training.shortcuts import find_shortcuts
from protolens_jax.training.task import Task
from protolens_jax.training.warm_start import is_banned
from protolens_jax.training.windows import embeddings_of

_LIKE_A_REMOVED_ONE = 0.5
"""A phrase is banned if its subject has this cosine with a removed one's, and is nearer to that than to any other."""
_FEWEST_CANDIDATES = 64
"""Each class gets at least this many candidates, however many classes there are."""


class _ClassPool(NamedTuple):
    """One class's candidate phrases, and the windows that they are to cover, as `subjects` with their `leanings`."""

    candidates: CandidatePool
    subjects: np.ndarray
    leanings: np.ndarray


def _subjects(embeddings: np.ndarray, space: Params) -> np.ndarray:
    return subjects_of(centred(embeddings, space), space)


def _pin_phrases(task: Task, shortcuts: Sequence[tuple[str, int]]) -> Candidates:
    """List the phrases that are prototypes whatever else is: an earlier model's, typed ones, and then shortcuts."""
    earlier = task.inherited.prototypes
    phrases = [prototype.phrase for prototype in earlier]
    labels = [prototype.owner for prototype in earlier]
    origins = {place: Origin.TYPED for place, prototype in enumerate(earlier) if prototype.typed}
    keys = {phrase_key(phrase, task.cutter) for phrase in phrases}
    for place, (phrase, label) in enumerate([*task.typed, *shortcuts]):
        key = phrase_key(phrase, task.cutter)
        if key in keys or is_banned(phrase, task.earlier):
            continue
        if place < len(task.typed):
            origins[len(phrases)] = Origin.TYPED
        keys.add(key)
        phrases.append(phrase)
        labels.append(label)
    return Candidates(phrases, np.array(labels, np.int64), len(phrases), origins)


def _drop_banned(task: Task, space: Params, pool: CandidatePool, pinned_subjects: np.ndarray) -> CandidatePool:
    """Drop phrases that the user removed from an earlier model, and those that are more like one than like any kept."""
    removed = task.inherited.provenance.removed
    if removed is None or not pool.phrases:
        return pool
    subjects = _subjects(task.windows.embeddings[pool.windows], space)
    to_removed = (subjects @ _subjects(removed.vectors, space).T).max(axis=1, initial=_LIKE_A_REMOVED_ONE)
    to_kept = (subjects @ pinned_subjects.T).max(axis=1, initial=_LIKE_A_REMOVED_ONE)
    return pool.take(np.flatnonzero(~removed.within(pool.phrases) & (to_removed <= to_kept)))


def _gather_pools(
    task: Task, space: Params, grader: Grader, pinned: Candidates, pinned_subjects: np.ndarray, stock: list[int]
) -> dict[int, _ClassPool]:
    """Sample each class's windows. The `stock` ones are copies of shortcuts, and give no phrase."""
    sample = task.windows
    n_classes = len(task.classes)
    rng = np.random.default_rng(task.config.train.seed)
    size = max(MOST_CANDIDATES // n_classes, _FEWEST_CANDIDATES)
    has_class = task.targets.indicators(sample.rows.labels, n_classes) & (sample.places >= 0)[:, None]
    is_guessed = sample.rows.of_origin(Origin.GUESSED)[sample.owners]
    is_eligible = ~sample.rows.of_origin(Origin.TYPED)[sample.owners]
    is_eligible[stock] = False
    taken = {phrase_key(phrase, task.cutter) for phrase in pinned.phrases}

    pools = {}
    for label in np.argsort(has_class.sum(axis=0), kind="stable").tolist():  # A rare class has first claim on a phrase.
        windows = rng.permutation(np.flatnonzero(has_class[sample.owners, label]))
        windows = windows[np.argsort(is_guessed[windows], kind="stable")][: 2 * size]
        leanings = class_probabilities(sample.embeddings[windows], space)[:, label]
        eligible = is_eligible[windows]
        most = max(size // 6, _FEWEST_CANDIDATES)
        pool = candidate_pool(grader, task.cutter, windows[eligible], leanings[eligible], most, taken)
        to_cover = np.argsort(leanings < SOME_LEANING, kind="stable")[: size // 2]
        pools[label] = _ClassPool(
            candidates=_drop_banned(task, space, pool, pinned_subjects),
            subjects=_subjects(sample.embeddings[windows[to_cover]], space),
            leanings=leanings[to_cover],
        )
    return pools


def _cover_classes(
    task: Task, space: Params, grader: Grader, pinned: Candidates, stock: list[int], wanted: int
) -> tuple[Candidates, np.ndarray]:
    """Give the candidates, and the places of the prototypes among them."""
    sample = task.windows
    n_classes = len(task.classes)
    pinned_embeddings = sample.embeddings[:0]
    if pinned.phrases:
        pinned_embeddings = embeddings_of(task.encoder, task.encoder.read_phrases(pinned.phrases), task.devices)
    pinned_subjects = _subjects(pinned_embeddings, space)
    pools = _gather_pools(task, space, grader, pinned, pinned_subjects, stock)

    offered = np.concatenate([np.full(len(pool.candidates.phrases), label) for label, pool in pools.items()])
    room = task.inherited.room(wanted, pinned.pinned, n_classes)
    quotas = np.bincount(allocate_prototypes(offered, room, pinned.labels.tolist()), minlength=n_classes)

    is_guessed = sample.rows.of_origin(Origin.GUESSED)
    phrases = list(pinned.phrases)
    labels = pinned.labels.tolist()
    origins = dict(pinned.origins)
    rows = [-1] * pinned.pinned
    chosen = list(range(pinned.pinned))
    for label, (pool, subjects, leanings) in sorted(pools.items()):
        picked = greedy_cover(
            points=subjects,
            leanings=leanings,
            options=_subjects(sample.embeddings[pool.windows], space),
            grades=pool.grades,
            held=pinned_subjects[pinned.labels == label],
            n=quotas[label],
            exactly=bool(task.config.model.n_prototypes),
        )
        chosen += range(len(phrases), len(phrases) + len(picked))
        # The other faultless phrases stay as candidates, for the alignment and as further examples.
        faultless = np.setdiff1d(np.flatnonzero(pool.grades == 0), picked).tolist()
        for place in picked + faultless:
            row = sample.owners[pool.windows[place]]
            if is_guessed[row]:
                origins[len(phrases)] = Origin.GUESSED
            phrases.append(pool.phrases[place])
            labels.append(label)
            rows.append(sample.places[row])
    candidates = Candidates(phrases, np.array(labels, np.int64), pinned.pinned, origins, np.array(rows, np.intp))
    return candidates, np.array(chosen, np.int64)


def choose_phrases(task: Task, space: Params, wanted: int) -> tuple[Candidates, np.ndarray, list[dict[str, Any]]]:
    """Choose about the `wanted` number of prototypes. There may be fewer, or in an update more.

    Returns:
        The candidates, the places of the prototypes among them, and the records for `Provenance.shortcuts`.
    """
    sample = task.windows
    n_classes = len(task.classes)
    grader = Grader(sample, task.cutter, task.rare_words)

    shortcuts = []
    if not (task.cutter.stride or task.cutter.short):  # Such windows are no clauses.
        is_given = (sample.places >= 0) & ~sample.rows.of_origin(Origin.GUESSED)
        shortcuts = find_shortcuts(sample, task.targets.indicators(sample.rows.labels, n_classes), is_given)
    shortcut_phrases = [(grader.phrase(shortcut.window)[0], shortcut.label) for shortcut in shortcuts]
    records = [
        {"phrase": phrase, "label": task.classes[label].item(), "texts": shortcut.texts, "share": shortcut.share}
        for (phrase, label), shortcut in zip(shortcut_phrases, shortcuts, strict=True)
    ]

    # Of a number of prototypes that the user has set, each class keeps one that is no shortcut.
    n_pinned = max(wanted - n_classes, 0) if task.config.model.n_prototypes else len(shortcuts)
    pinned = _pin_phrases(task, shortcut_phrases[:n_pinned])
    stock = [window for shortcut in shortcuts[:n_pinned] for window in shortcut.copies]
    candidates, chosen = task.devices.object_from_process_0(_cover_classes(task, space, grader, pinned, stock, wanted))
    return candidates, chosen, records
