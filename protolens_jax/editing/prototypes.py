"""Name, remove and add prototypes. After all but naming, the head is blank until it is refitted."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from protolens_jax.errors import ProtoLensError, listing
from protolens_jax.heads.base import Linear
from protolens_jax.heads.linear import LinearHead
from protolens_jax.records import Example
from protolens_jax.text.words import blank_markup, word_spans
from protolens_jax.trained import Card, TrainedModel


def _places(model: TrainedModel, ids: Iterable[int]) -> list[int]:
    known, ids = [card.id for card in model.cards], list(ids)
    if unknown := [number for number in ids if number not in known]:
        raise ProtoLensError(f"There is no prototype {listing(unknown)}. The ids are {listing(known, 100)}.")
    return [known.index(number) for number in ids]


def renamed(model: TrainedModel, prototype: int, name: str) -> TrainedModel:
    """An empty `name` takes the name away."""
    cards, (place,) = list(model.cards), _places(model, [prototype])
    cards[place] = dataclasses.replace(cards[place], name=name.strip() or None)
    return dataclasses.replace(model, cards=tuple(cards))


def _with_prototypes(model: TrainedModel, cards: list[Card], vectors: np.ndarray) -> TrainedModel:
    params = model.params | {"prototypes": vectors}
    if model.config.model.competes:
        params["owners"] = np.eye(len(model.classes), dtype=np.float32)[[card.owner for card in cards]]
    zeros = np.zeros((len(cards), len(model.classes)), np.float32)
    changed = dataclasses.replace(
        model, params=params, cards=tuple(cards), next_id=max(model.next_id, cards[-1].id + 1)
    )
    return changed.with_head(LinearHead(Linear(zeros, model.summary.bias, zeros[:, 0])))


def without(model: TrainedModel, ids: Iterable[int]) -> TrainedModel:
    gone = set(_places(model, ids))
    kept = [place for place in range(len(model.cards)) if place not in gone]
    if len(kept) < 2:
        raise ProtoLensError(f"A model needs at least two prototypes, and this would leave {len(kept)}.")
    return _with_prototypes(model, [model.cards[place] for place in kept], model.params["prototypes"][kept])


def pruned(model: TrainedModel, min_usage: float) -> TrainedModel:
    """Without prototypes used in less than `min_usage` of the texts. Each class keeps its most used one."""
    if not 0 <= min_usage <= 1:
        raise ProtoLensError(f"The least usage is a share from 0 to 1, not {min_usage}.")
    mainstays = {card.owner: card.id for card in sorted(model.cards, key=lambda card: card.usage)}.values()
    return without(model, [card.id for card in model.cards if card.usage < min_usage and card.id not in mainstays])


def with_phrase(model: TrainedModel, phrase: str, owner: int, name: str | None) -> TrainedModel:
    """With one more prototype, which is the embedding of `phrase` and speaks for class number `owner`."""
    if not word_spans(blank_markup(phrase)):
        raise ProtoLensError("The phrase has no words.")
    model.encoder.check_phrase(phrase, model.config)
    if same := [
        card.id for card in model.cards if card.examples[0].text.casefold().split() == phrase.casefold().split()
    ]:
        raise ProtoLensError(f"Prototype {same[0]} is that phrase already.")
    card = Card(model.next_id, owner, (Example(phrase, 1.0),), name=name, typed=True)
    return _with_prototypes(
        model, [*model.cards, card], np.concatenate([model.params["prototypes"], model.embed([phrase])])
    )
