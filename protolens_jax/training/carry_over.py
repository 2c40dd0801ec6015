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
from protolens_jax.trained import Card, TrainedModel
from protolens_jax.training.anchors import assign, deal, initial_prototypes
from protolens_jax.training.candidates import Candidates, phrase_key, typical
from protolens_jax.training.progress import Progress
from protolens_jax.training.start import first_head, telling_share
from protolens_jax.training.task import Task

_LIKE_A_REMOVED_ONE = 0.5
_MOST_REHEARSED = 2000


def with_rehearsal(train: Examples, earlier: TrainedModel, classes: np.ndarray) -> Examples:
    """`train`, and for each class that it lacks the earlier model's phrases, as often as that class used to occur."""
    places, present = number_labels(earlier.classes.tolist(), classes), set(train.classes().tolist())
    counts = np.array(earlier.provenance.class_rows or np.ones(len(places)))
    texts: list[str] = []
    labels: list[int] = []
    for owner, place in enumerate(places.tolist()):
        phrases = [e.text for card in earlier.cards if card.owner == owner for e in card.examples]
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

    earlier: TrainedModel
    candidates: Candidates
    owners: np.ndarray


def _allowed(earlier: TrainedModel, phrases: Candidates, vectors: np.ndarray, new_class: np.ndarray) -> np.ndarray:
    """Whether a phrase may become a prototype: not if it is or was one.

    Nor may it, in an old class, if it is nearer to a removed one than to any other.
    """
    taken = {phrase_key(card.examples[0].text, earlier.config) for card in earlier.cards}
    allowed = np.array([phrase_key(text, earlier.config) not in taken for text in phrases.phrases])
    if (removed := earlier.provenance.removed) is not None:
        kept = (vectors @ np.asarray(unit(earlier.params["prototypes"])).T).max(axis=1)
        gone = (vectors @ earlier.adapted(removed.vectors).T).max(axis=1)
        allowed &= ~removed.within(phrases.phrases) & (new_class | (gone <= np.maximum(kept, _LIKE_A_REMOVED_ONE)))
    return allowed


def carry_over(earlier: TrainedModel, phrases: Candidates, wanted: int, classes: np.ndarray, config: Config) -> Carried:
    """Choose candidates, and the classes of new prototypes: as many as the data calls for, and some for a new class."""
    places = number_labels(earlier.classes.tolist(), classes)
    held, vectors = places[[card.owner for card in earlier.cards]], earlier.cached().embed(phrases.phrases)
    new_class = ~np.isin(phrases.labels, places)
    texts = [card.examples[0].text for card in earlier.cards]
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
    params = earlier.resized_params(range(pinned), len(owners) - pinned, task.network.n_classes)
    if task.config.model.competes:
        params["owners"] = np.eye(task.network.n_classes, dtype=np.float32)[owners]
    if task.encoder.module is not None and not task.frozen:
        params["encoder"] = jax.device_get(task.encoder.params)
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    centres = vectors[:pinned]
    if len(owners) > pinned:
        fresh, seed = (vectors[pinned:], candidates.labels[pinned:], owners[pinned:]), task.config.train.seed
        centres = np.concatenate([centres, initial_prototypes(*fresh, seed, telling_share=telling_share(task))])
    chosen = assign(centres, owners, vectors, candidates)
    params["prototypes"] = vectors[chosen]
    params |= first_head(task, params, owners)
    return Progress(candidates, owners, chosen, params, best=params)


def carried_cards(cards: Sequence[Card], earlier: TrainedModel) -> tuple[Card, ...]:
    """`cards` with the earlier model's ids, names and typed phrases, and with new ids for the rest."""
    kept = (
        dataclasses.replace(old, owner=card.owner, examples=card.examples[: 1 if old.typed else None])
        for old, card in zip(earlier.cards, cards, strict=False)
    )
    new = (dataclasses.replace(card, id=n) for n, card in enumerate(cards[len(earlier.cards) :], earlier.next_id))
    return (*kept, *new)
