"""Name, weigh, remove and add prototypes. Each edit is noted in the model's provenance."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from protolens_jax.data.masking import mask
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.runtime.errors import ProtoLensError, listing, notify
from protolens_jax.runtime.heads import Linear, LinearHead
from protolens_jax.runtime.model import Model, StoredPrototype
from protolens_jax.runtime.records import Example
from protolens_jax.runtime.removed_phrases import RemovedPhrases
from protolens_jax.text.simple_markup import blank_markup
from protolens_jax.text.words import word_spans
from protolens_jax.training.calibration import recalibrate, with_fixed_weights
from protolens_jax.training.model_surgery import encode_phrases, resize_params

_MOST_WEIGHT = 1000
"""Weights are near one, so a larger one than this is a typing mistake."""


def _find_places(model: Model, ids: Iterable[int]) -> list[int]:
    known = [prototype.id for prototype in model.prototypes]
    ids = list(ids)
    if unknown := [number for number in ids if number not in known]:
        raise ProtoLensError(f"There is no prototype {listing(unknown)}. The ids are {listing(known, 100)}.")
    return [known.index(number) for number in ids]


def erase_removed_phrases(model: Model, gone: Sequence[StoredPrototype] = ()) -> Model:
    """Remove every trace of the phrases of prototypes that are `gone`, and keep only their hashes and vectors."""
    phrases = [*(prototype.phrase for prototype in gone), *model.retraining.unerased]
    if not phrases:
        return model
    removed = RemovedPhrases.of(phrases, encode_phrases(model, phrases), model.provenance.removed)
    ids = {prototype.id for prototype in model.prototypes}

    def clean_edit(edit: dict[str, Any]) -> dict[str, Any]:
        if "removed" in edit:
            return edit | {"removed": [{"id": entry["id"]} for entry in edit["removed"]]}
        return {k: v for k, v in edit.items() if k not in ("phrase", "name") or edit["id"] in ids}

    def clean_examples(prototype: StoredPrototype) -> StoredPrototype:
        others = itertools.compress(prototype.examples[1:], ~removed.within(e.text for e in prototype.examples[1:]))
        return dataclasses.replace(prototype, examples=(prototype.examples[0], *others))

    edits = tuple(map(clean_edit, model.provenance.edits))
    return dataclasses.replace(
        model,
        prototypes=tuple(map(clean_examples, model.prototypes)),
        provenance=dataclasses.replace(model.provenance, removed=removed, edits=edits),
        retraining=dataclasses.replace(model.retraining, unerased=()),
    )


def _note_edit(model: Model, kind: str, **details: Any) -> Model:
    return erase_removed_phrases(dataclasses.replace(model, provenance=model.provenance.with_edit(kind, **details)))


def mask_typed(typed: str) -> str:
    shown = mask(typed)
    if shown != typed:
        notify([f"A model stores no personal details, so this is kept as {shown!r}."])
    return shown


def _with_changes(model: Model, prototype: int, **changes: Any) -> Model:
    (place,) = _find_places(model, [prototype])
    stored = list(model.prototypes)
    stored[place] = dataclasses.replace(stored[place], **changes)
    return dataclasses.replace(model, prototypes=tuple(stored))


def rename_prototype(model: Model, prototype: int, name: str) -> Model:
    """Give a prototype a name. An empty `name` takes its name away."""
    given = mask_typed(name.strip()) or None
    return _note_edit(_with_changes(model, prototype, name=given), "name", id=int(prototype), name=given)


def set_weight(model: Model, prototype: int, weight: float) -> Model:
    """Set a prototype's weight for its own class, and none for the others. Refitting keeps it."""
    if not isinstance(model.head, LinearHead):
        raise ProtoLensError("Only a linear head has a weight for each prototype, and this model has another.")
    if not (isinstance(weight, numbers.Real) and 0 <= weight <= _MOST_WEIGHT):
        raise ProtoLensError(f"A weight must be a number from 0 to {_MOST_WEIGHT}, not {weight!r}.")
    changed = _with_changes(model, prototype, fixed_weight=float(weight))
    changed = changed.with_head(with_fixed_weights(model.head, changed.prototypes))
    outputs = model.provenance.validation_outputs
    if outputs is not None:
        changed = recalibrate(changed, outputs)
    else:  # Without validation data, pass every text on to the transformer, and state no accuracy.
        student = model.student and dataclasses.replace(model.student, most_doubt=-1.0)
        changed = dataclasses.replace(changed, student=student, provenance=model.provenance.without_validation_scores())
    return _note_edit(changed, "weight", id=int(prototype), weight=float(weight))


def note_refit(model: Model) -> Model:
    """Note a refit among the model's edits."""
    return _note_edit(model, "refit")


def keep_prototypes(model: Model, kept: list[int], added: Sequence[StoredPrototype] = ()) -> Model:
    """Keep the prototypes at the places `kept`, and append the `added` ones. Until a refit, the head is linear."""
    stored = (*(model.prototypes[place] for place in kept), *added)
    params = resize_params(model, kept, len(added), len(model.classes))
    if added:
        vectors = predictor_of(model).embed([prototype.phrase for prototype in added])
        owners = np.array([prototype.owner for prototype in added])
        params["prototypes"][len(kept) :] = model.space.as_prototypes(
            vectors, owners, np.ones(len(added), bool), params
        )
    if "owners" in params:
        params["owners"] = np.eye(len(model.classes), dtype=np.float32)[[prototype.owner for prototype in stored]]
    kernel, bias, mean_score = model.linear_layer
    room = (0, len(added))
    layer = Linear(np.pad(kernel[kept], (room, (0, 0))), bias, np.pad(mean_score[kept], room))
    next_id = max(model.next_id, stored[-1].id + 1)
    return dataclasses.replace(model, params=params, prototypes=stored, next_id=next_id).with_head(LinearHead(layer))


def remove_prototypes(model: Model, ids: Iterable[int], kind: str = "remove") -> Model:
    gone = set(_find_places(model, ids))
    kept = [place for place in range(len(model.prototypes)) if place not in gone]
    if len(kept) < 2:
        raise ProtoLensError(f"A model needs at least two prototypes, and this would leave {len(kept)}.")
    stored = [model.prototypes[place] for place in sorted(gone)]
    model = erase_removed_phrases(keep_prototypes(model, kept), stored)
    return _note_edit(model, kind, removed=[{"id": prototype.id} for prototype in stored])


def prune_prototypes(model: Model, min_usage: float) -> Model:
    """Remove the prototypes that are used in less than `min_usage` of the texts. Each class keeps its most used one."""
    if not 0 <= min_usage <= 1:
        raise ProtoLensError(f"The least usage is a share from 0 to 1, not {min_usage}.")
    by_usage = sorted(model.prototypes, key=lambda prototype: prototype.usage)
    most_used = {prototype.owner: prototype.id for prototype in by_usage}.values()
    seldom_used = [prototype.id for prototype in model.prototypes if prototype.usage < min_usage]
    return remove_prototypes(model, [number for number in seldom_used if number not in most_used], "prune")


def _check_phrase(model: Model, phrase: str) -> None:
    """Refuse a typed phrase that cannot stand as one window."""
    if hasattr(model.encoder, "check_phrase"):
        model.encoder.check_phrase(phrase)
    most = 4 * model.cutter.length
    if len(model.cutter.word_spans(phrase)) > most:
        raise ProtoLensError(f"The phrase is too long: this model compares short windows, so use at most {most} words.")
    if model.student and model.encoder is None and model.student.read(model.cutter.uncut([phrase]))[1][0]:
        raise ProtoLensError(
            "The student does not know every word of the phrase. Add it to the model with the transformer, "
            "and speed that up again."
        )


def add_prototype(model: Model, phrase: str, owner: int, name: str | None) -> Model:
    """Add a prototype that is the embedding of `phrase`, and speaks for the class numbered `owner`."""
    if not word_spans(blank_markup(phrase)):
        raise ProtoLensError("The phrase has no words.")
    phrase = mask_typed(phrase)
    name = name and mask_typed(name)
    _check_phrase(model, phrase)
    if same := [
        prototype.id
        for prototype in model.prototypes
        if prototype.phrase.casefold().split() == phrase.casefold().split()
    ]:
        raise ProtoLensError(f"Prototype {same[0]} is that phrase already.")
    prototype = StoredPrototype(model.next_id, owner, (Example(phrase, 1.0),), name=name, typed=True)
    added = keep_prototypes(model, list(range(len(model.prototypes))), [prototype])
    return _note_edit(added, "add", id=prototype.id, phrase=phrase, label=model.classes[owner].item())
