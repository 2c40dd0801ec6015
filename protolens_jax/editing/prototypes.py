"""Name, weigh, remove and add prototypes. Each edit is noted in the model's provenance."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from protolens_jax.errors import ProtoLensError, listing
from protolens_jax.heads.base import Linear
from protolens_jax.heads.linear import LinearHead
from protolens_jax.records import Example
from protolens_jax.removed import Removed
from protolens_jax.text.personal import Masker
from protolens_jax.text.words import blank_markup, word_spans
from protolens_jax.trained import Card, TrainedModel
from protolens_jax.training.finish import with_fixed_weights
from protolens_jax.training.notices import give
from protolens_jax.training.recalibrate import recalibrated

_MOST_WEIGHT = 1000


def _places(model: TrainedModel, ids: Iterable[int]) -> list[int]:
    known, ids = [card.id for card in model.cards], list(ids)
    if unknown := [number for number in ids if number not in known]:
        raise ProtoLensError(f"There is no prototype {listing(unknown)}. The ids are {listing(known, 100)}.")
    return [known.index(number) for number in ids]


def erased(model: TrainedModel, gone: Sequence[Card] = ()) -> TrainedModel:
    """Without any trace of the phrases of prototypes that are `gone`, or of those that format 3 logged as removed."""
    logged = [entry for edit in model.provenance.edits for entry in edit.get("removed", ())]
    if not (phrases := [card.examples[0].text for card in gone] + [x["phrase"] for x in logged if "phrase" in x]):
        return model
    removed, ids = Removed.of(phrases, model.encoded(phrases), model.provenance.removed), {c.id for c in model.cards}

    def cleaned(edit: dict[str, Any]) -> dict[str, Any]:
        if "removed" in edit:
            return edit | {"removed": [{"id": entry["id"]} for entry in edit["removed"]]}
        return {k: v for k, v in edit.items() if k not in ("phrase", "name") or edit["id"] in ids}

    def without_them(card: Card) -> Card:
        others = itertools.compress(card.examples[1:], ~removed.within(e.text for e in card.examples[1:]))
        return dataclasses.replace(card, examples=(card.examples[0], *others))

    provenance = dataclasses.replace(
        model.provenance, removed=removed, edits=tuple(map(cleaned, model.provenance.edits))
    )
    return dataclasses.replace(model, cards=tuple(map(without_them, model.cards)), provenance=provenance)


def _noted(model: TrainedModel, kind: str, **details: Any) -> TrainedModel:
    return erased(dataclasses.replace(model, provenance=model.provenance.with_edit(kind, **details)))


def _without_details(typed: str) -> str:
    if (shown := Masker().masked(typed)) != typed:
        give([f"A model stores no personal details, so this is kept as {shown!r}."])
    return shown


def _with_card(model: TrainedModel, prototype: int, **changes: Any) -> TrainedModel:
    cards, (place,) = list(model.cards), _places(model, [prototype])
    cards[place] = dataclasses.replace(cards[place], **changes)
    return dataclasses.replace(model, cards=tuple(cards))


def renamed(model: TrainedModel, prototype: int, name: str) -> TrainedModel:
    """An empty `name` takes the name away."""
    given = _without_details(name.strip()) or None
    return _noted(_with_card(model, prototype, name=given), "name", id=int(prototype), name=given)


def with_weight(model: TrainedModel, prototype: int, weight: float) -> TrainedModel:
    """With this weight for the prototype's own class, and none for the others. Refitting keeps it."""
    if not isinstance(model.head, LinearHead):
        raise ProtoLensError("Only a linear head has a weight for each prototype, and this model has another.")
    if not (isinstance(weight, numbers.Real) and 0 <= weight <= _MOST_WEIGHT):
        raise ProtoLensError(f"A weight must be a number from 0 to {_MOST_WEIGHT}, not {weight!r}.")
    changed = _with_card(model, prototype, fixed_weight=float(weight))
    changed = changed.with_head(with_fixed_weights(model.head, changed.cards))
    if (readings := model.provenance.readings) is not None:
        changed = recalibrated(changed, readings)
    else:  # Before format 4, a model kept nothing to refit its bars from. Until it has rows, it takes no risks.
        student = model.student and model.student._replace(most_doubt=-1.0)
        changed = dataclasses.replace(changed, student=student, provenance=model.provenance.without_promises())
    return _noted(changed, "weight", id=int(prototype), weight=float(weight))


def refitted(model: TrainedModel) -> TrainedModel:
    """The same prototypes, noted for a refit."""
    return _noted(model, "refit")


def _with_prototypes(model: TrainedModel, kept: list[int], added: Sequence[Card] = ()) -> TrainedModel:
    """The prototypes at the places `kept`, and the `added` ones. Until a refit, the head is their linear summary."""
    cards, (kernel, bias, mean_score) = (*(model.cards[place] for place in kept), *added), model.summary
    params = model.resized_params(kept, len(added), len(model.classes))
    if added:
        params["prototypes"][len(kept) :] = model.embed([card.examples[0].text for card in added])
    if model.config.model.competes:
        params["owners"] = np.eye(len(model.classes), dtype=np.float32)[[card.owner for card in cards]]
    room = (0, len(added))
    layer = Linear(np.pad(kernel[kept], (room, (0, 0))), bias, np.pad(mean_score[kept], room))
    next_id = max(model.next_id, cards[-1].id + 1)
    return dataclasses.replace(model, params=params, cards=cards, next_id=next_id).with_head(LinearHead(layer))


def without(model: TrainedModel, ids: Iterable[int], kind: str = "remove") -> TrainedModel:
    gone = set(_places(model, ids))
    kept = [place for place in range(len(model.cards)) if place not in gone]
    if len(kept) < 2:
        raise ProtoLensError(f"A model needs at least two prototypes, and this would leave {len(kept)}.")
    cards = [model.cards[place] for place in sorted(gone)]
    return _noted(erased(_with_prototypes(model, kept), cards), kind, removed=[{"id": card.id} for card in cards])


def pruned(model: TrainedModel, min_usage: float) -> TrainedModel:
    """Without prototypes used in less than `min_usage` of the texts. Each class keeps its most used one."""
    if not 0 <= min_usage <= 1:
        raise ProtoLensError(f"The least usage is a share from 0 to 1, not {min_usage}.")
    mainstays = {card.owner: card.id for card in sorted(model.cards, key=lambda card: card.usage)}.values()
    return without(
        model, [card.id for card in model.cards if card.usage < min_usage and card.id not in mainstays], "prune"
    )


def with_phrase(model: TrainedModel, phrase: str, owner: int, name: str | None) -> TrainedModel:
    """With one more prototype, which is the embedding of `phrase` and speaks for class number `owner`."""
    if not word_spans(blank_markup(phrase)):
        raise ProtoLensError("The phrase has no words.")
    phrase, name = _without_details(phrase), name and _without_details(name)
    model.encoder.check_phrase(phrase, model.config)
    if same := [
        card.id for card in model.cards if card.examples[0].text.casefold().split() == phrase.casefold().split()
    ]:
        raise ProtoLensError(f"Prototype {same[0]} is that phrase already.")
    card = Card(model.next_id, owner, (Example(phrase, 1.0),), name=name, typed=True)
    added = _with_prototypes(model, list(range(len(model.cards))), [card])
    return _noted(added, "add", id=card.id, phrase=phrase, label=model.classes[owner].item())
