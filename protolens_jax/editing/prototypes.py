"""Name, weigh, remove and add prototypes. Each edit is noted in the model's provenance."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from protolens_jax.data.masking import Masker
from protolens_jax.predicting import predictor_of
from protolens_jax.runtime.errors import ProtoLensError, give, listing
from protolens_jax.runtime.heads import Linear, LinearHead
from protolens_jax.runtime.model import Model, StoredPrototype
from protolens_jax.runtime.records import Example
from protolens_jax.runtime.removed import Removed
from protolens_jax.runtime.space import without_rival_classes
from protolens_jax.text.words import blank_markup, word_spans
from protolens_jax.training.finish import with_fixed_weights
from protolens_jax.training.recalibrate import recalibrated
from protolens_jax.training.reshaping import encoded, resized_params

_MOST_WEIGHT = 1000


def _places(model: Model, ids: Iterable[int]) -> list[int]:
    known, ids = [one.id for one in model.prototypes], list(ids)
    if unknown := [number for number in ids if number not in known]:
        raise ProtoLensError(f"There is no prototype {listing(unknown)}. The ids are {listing(known, 100)}.")
    return [known.index(number) for number in ids]


def erased(model: Model, gone: Sequence[StoredPrototype] = ()) -> Model:
    """Without any trace of the phrases of prototypes that are `gone`, or of those that format 3 logged as removed."""
    logged = [entry for edit in model.provenance.edits for entry in edit.get("removed", ())]
    if not (phrases := [one.phrase for one in gone] + [x["phrase"] for x in logged if "phrase" in x]):
        return model
    removed, ids = (
        Removed.of(phrases, encoded(model, phrases), model.provenance.removed),
        {c.id for c in model.prototypes},
    )

    def cleaned(edit: dict[str, Any]) -> dict[str, Any]:
        if "removed" in edit:
            return edit | {"removed": [{"id": entry["id"]} for entry in edit["removed"]]}
        return {k: v for k, v in edit.items() if k not in ("phrase", "name") or edit["id"] in ids}

    def without_them(one: StoredPrototype) -> StoredPrototype:
        others = itertools.compress(one.examples[1:], ~removed.within(e.text for e in one.examples[1:]))
        return dataclasses.replace(one, examples=(one.examples[0], *others))

    provenance = dataclasses.replace(
        model.provenance, removed=removed, edits=tuple(map(cleaned, model.provenance.edits))
    )
    return dataclasses.replace(model, prototypes=tuple(map(without_them, model.prototypes)), provenance=provenance)


def _noted(model: Model, kind: str, **details: Any) -> Model:
    return erased(dataclasses.replace(model, provenance=model.provenance.with_edit(kind, **details)))


def without_details(typed: str) -> str:
    if (shown := Masker().masked(typed)) != typed:
        give([f"A model stores no personal details, so this is kept as {shown!r}."])
    return shown


def _with_changes(model: Model, prototype: int, **changes: Any) -> Model:
    stored, (place,) = list(model.prototypes), _places(model, [prototype])
    stored[place] = dataclasses.replace(stored[place], **changes)
    return dataclasses.replace(model, prototypes=tuple(stored))


def renamed(model: Model, prototype: int, name: str) -> Model:
    """An empty `name` takes the name away."""
    given = without_details(name.strip()) or None
    return _noted(_with_changes(model, prototype, name=given), "name", id=int(prototype), name=given)


def with_weight(model: Model, prototype: int, weight: float) -> Model:
    """With this weight for the prototype's own class, and none for the others. Refitting keeps it."""
    if not isinstance(model.head, LinearHead):
        raise ProtoLensError("Only a linear head has a weight for each prototype, and this model has another.")
    if not (isinstance(weight, numbers.Real) and 0 <= weight <= _MOST_WEIGHT):
        raise ProtoLensError(f"A weight must be a number from 0 to {_MOST_WEIGHT}, not {weight!r}.")
    changed = _with_changes(model, prototype, fixed_weight=float(weight))
    changed = changed.with_head(with_fixed_weights(model.head, changed.prototypes))
    if (readings := model.provenance.readings) is not None:
        changed = recalibrated(changed, readings)
    else:  # Before format 4, a model kept nothing to refit its bars from. Until it has rows, it takes no risks.
        student = model.student and dataclasses.replace(model.student, most_doubt=-1.0)
        changed = dataclasses.replace(changed, student=student, provenance=model.provenance.without_promises())
    return _noted(changed, "weight", id=int(prototype), weight=float(weight))


def refitted(model: Model) -> Model:
    """The same prototypes, noted for a refit."""
    return _noted(model, "refit")


def with_prototypes(model: Model, kept: list[int], added: Sequence[StoredPrototype] = ()) -> Model:
    """The prototypes at the places `kept`, and the `added` ones. Until a refit, the head is their linear summary."""
    stored, (kernel, bias, mean_score) = (*(model.prototypes[place] for place in kept), *added), model.summary
    params = resized_params(model, kept, len(added), len(model.classes))
    if added:
        vectors, owners = predictor_of(model).embed([one.phrase for one in added]), np.array([x.owner for x in added])
        params["prototypes"][len(kept) :] = without_rival_classes(vectors, owners, params)
    if "owners" in params:
        params["owners"] = np.eye(len(model.classes), dtype=np.float32)[[one.owner for one in stored]]
    room = (0, len(added))
    layer = Linear(np.pad(kernel[kept], (room, (0, 0))), bias, np.pad(mean_score[kept], room))
    next_id = max(model.next_id, stored[-1].id + 1)
    return dataclasses.replace(model, params=params, prototypes=stored, next_id=next_id).with_head(LinearHead(layer))


def without(model: Model, ids: Iterable[int], kind: str = "remove") -> Model:
    gone = set(_places(model, ids))
    kept = [place for place in range(len(model.prototypes)) if place not in gone]
    if len(kept) < 2:
        raise ProtoLensError(f"A model needs at least two prototypes, and this would leave {len(kept)}.")
    stored = [model.prototypes[place] for place in sorted(gone)]
    return _noted(erased(with_prototypes(model, kept), stored), kind, removed=[{"id": one.id} for one in stored])


def pruned(model: Model, min_usage: float) -> Model:
    """Without prototypes used in less than `min_usage` of the texts. Each class keeps its most used one."""
    if not 0 <= min_usage <= 1:
        raise ProtoLensError(f"The least usage is a share from 0 to 1, not {min_usage}.")
    mainstays = {one.owner: one.id for one in sorted(model.prototypes, key=lambda one: one.usage)}.values()
    return without(
        model, [one.id for one in model.prototypes if one.usage < min_usage and one.id not in mainstays], "prune"
    )


def _check_phrase(model: Model, phrase: str) -> None:
    """Refuse a typed phrase that cannot stand as one window."""
    if hasattr(model.encoder, "check_phrase"):
        model.encoder.check_phrase(phrase)
    if len(model.cutter.word_spans(phrase)) > (most := 4 * model.cutter.length):
        raise ProtoLensError(f"The phrase is too long: this model compares short windows, so use at most {most} words.")
    if model.student and model.encoder is None and model.student.read(model.cutter.uncut([phrase]))[1][0]:
        raise ProtoLensError(
            "The student does not know every word of the phrase. Add it to the model with the transformer, "
            "and speed that up again."
        )


def with_phrase(model: Model, phrase: str, owner: int, name: str | None) -> Model:
    """With one more prototype, which is the embedding of `phrase` and speaks for class number `owner`."""
    if not word_spans(blank_markup(phrase)):
        raise ProtoLensError("The phrase has no words.")
    phrase, name = without_details(phrase), name and without_details(name)
    _check_phrase(model, phrase)
    if same := [one.id for one in model.prototypes if one.phrase.casefold().split() == phrase.casefold().split()]:
        raise ProtoLensError(f"Prototype {same[0]} is that phrase already.")
    one = StoredPrototype(model.next_id, owner, (Example(phrase, 1.0),), name=name, typed=True)
    added = with_prototypes(model, list(range(len(model.prototypes))), [one])
    return _noted(added, "add", id=one.id, phrase=phrase, label=model.classes[owner].item())
