"""Start from an earlier model instead of from nothing, so that its prototypes, ids and edits survive."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from protolens_jax.config import MAX_PROTOTYPES, Config
from protolens_jax.data.labels import number_labels
from protolens_jax.data.splits import Examples
from protolens_jax.model.similarity import unit
from protolens_jax.predicting import predictor_of
from protolens_jax.runtime.model import Model, StoredPrototype
from protolens_jax.training.anchors import assign, deal, initial_prototypes
from protolens_jax.training.candidates import Candidates, phrase_key, typical
from protolens_jax.training.progress import Progress
from protolens_jax.training.reshaping import adapted, resized_params
from protolens_jax.training.start import first_head, typical_share
from protolens_jax.training.task import Task

_LIKE_A_REMOVED_ONE = 0.5
_MOST_REHEARSED = 2000


def with_rehearsal(train: Examples, earlier: Model, classes: np.ndarray) -> Examples:
    """`train`, and for each class that it lacks the earlier model's phrases, as often as that class used to occur."""
    places, present = number_labels(earlier.classes.tolist(), classes), set(train.classes().tolist())
    counts = np.array(earlier.provenance.class_rows or np.ones(len(places)))
    texts: list[str] = []
    labels: list[int] = []
    for owner, place in enumerate(places.tolist()):
        phrases = [e.text for prototype in earlier.prototypes if prototype.owner == owner for e in prototype.examples]
        if place not in present and phrases:
            rows = min(max(round(len(train) * counts[owner] / counts.sum()), len(phrases)), _MOST_REHEARSED)
            texts += itertools.islice(itertools.cycle(phrases), rows)
            labels += [place] * rows
    if not texts:
        return train
    added = np.eye(len(classes), dtype=bool)[labels] if earlier.targets.several else np.array(labels)
    weights = None if train.weights is None else np.append(train.weights, np.ones(len(texts)))
    return Examples([*train.texts, *texts], np.concatenate([train.labels, added]), weights)


class Carried(NamedTuple):
    """The earlier model's prototypes come first in `owners`, and their phrases first in `candidates`."""

    earlier: Model
    candidates: Candidates
    owners: np.ndarray


def _allowed(earlier: Model, phrases: Candidates, vectors: np.ndarray, new_class: np.ndarray) -> np.ndarray:
    """Whether a phrase may become a prototype: not if it is or was one.

    Nor may it, in an old class, if it is nearer to a removed one than to any other.
    """
    taken = {phrase_key(prototype.phrase, earlier.cutter) for prototype in earlier.prototypes}
    allowed = np.array([phrase_key(text, earlier.cutter) not in taken for text in phrases.phrases])
    if (removed := earlier.provenance.removed) is not None:
        kept = (vectors @ np.asarray(unit(earlier.params["prototypes"])).T).max(axis=1)
        gone = (vectors @ adapted(earlier, removed.vectors).T).max(axis=1)
        allowed &= ~removed.within(phrases.phrases) & (new_class | (gone <= np.maximum(kept, _LIKE_A_REMOVED_ONE)))
    return allowed


def carry_over(earlier: Model, phrases: Candidates, wanted: int, classes: np.ndarray, config: Config) -> Carried:
    """Choose candidates, and the classes of new prototypes: as many as the data calls for, and some for a new class."""
    places = number_labels(earlier.classes.tolist(), classes)
    held, vectors = (
        places[[prototype.owner for prototype in earlier.prototypes]],
        predictor_of(earlier, cached=True).embed(phrases.phrases),
    )
    new_class = ~np.isin(phrases.labels, places)
    texts = [prototype.phrase for prototype in earlier.prototypes]
    allowed = np.flatnonzero(_allowed(earlier, phrases, vectors, new_class))
    if len(allowed):
        allowed = allowed[typical(vectors[allowed], phrases.labels[allowed], config.align, wanted, config.train.seed)]
    fresh = phrases.take(allowed)
    for_new_classes = (len(classes) - len(places)) * max(len(held) // len(places), 1)
    room = min(max(wanted - len(held), for_new_classes), MAX_PROTOTYPES - len(held))
    owners = np.concatenate([held, deal(fresh.labels, room, held.tolist())])
    return Carried(earlier, Candidates(texts + fresh.phrases, np.concatenate([held, fresh.labels]), len(held)), owners)


def start_from(task: Task, carried: Carried) -> Progress:
    """The earlier model's parameters, with the new prototypes among the candidates."""
    (earlier, candidates, owners), pinned = carried, carried.candidates.pinned
    params = resized_params(earlier, range(pinned), len(owners) - pinned, task.network.n_classes)
    if "owners" in params:
        params["owners"] = np.eye(task.network.n_classes, dtype=np.float32)[owners]
    if task.encoder.module is not None and not task.frozen:
        params["encoder"] = jax.device_get(task.encoder.params)
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    centres = vectors[:pinned]
    if len(owners) > pinned:
        fresh, seed = (vectors[pinned:], candidates.labels[pinned:], owners[pinned:]), task.config.train.seed
        centres = np.concatenate([centres, initial_prototypes(*fresh, seed, typical_share=typical_share(task))])
    chosen = assign(centres, owners, vectors, candidates)
    params["prototypes"] = vectors[chosen]
    params |= first_head(task, params, owners)
    return Progress(candidates, owners, chosen, params, best=params)


def carried_prototypes(prototypes: Sequence[StoredPrototype], earlier: Model) -> tuple[StoredPrototype, ...]:
    """`prototypes` with the earlier model's ids, names and typed phrases, and with new ids for the rest."""
    kept = (
        dataclasses.replace(old, owner=prototype.owner, examples=prototype.examples[: 1 if old.typed else None])
        for old, prototype in zip(earlier.prototypes, prototypes, strict=False)
    )
    new = (
        dataclasses.replace(prototype, id=n)
        for n, prototype in enumerate(prototypes[len(earlier.prototypes) :], earlier.next_id)
    )
    return (*kept, *new)
