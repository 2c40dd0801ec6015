"""Edit a model: name, weigh, remove and add prototypes, or ignore boilerplate. Each edit is noted in its provenance."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from protolens_jax.data.masking import mask
from protolens_jax.encoders.building import encoder_of
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.legacy.records import logged_phrases
from protolens_jax.runtime.errors import ProtoLensError, listing, notify
from protolens_jax.runtime.heads import Linear, LinearHead
from protolens_jax.runtime.inputs import as_column
from protolens_jax.runtime.model import Model, StoredPrototype
from protolens_jax.runtime.provenance import RemovedPhrases
from protolens_jax.runtime.records import Example
from protolens_jax.text.ragged import batches
from protolens_jax.text.stock_clauses import any_of, letters_of
from protolens_jax.text.words import blank_markup, word_spans
from protolens_jax.training.calibration import recalibrated
from protolens_jax.training.finish import with_fixed_weights
from protolens_jax.training.warm_start import encoded, resized_params

# Name, weigh, remove and add prototypes. Each edit is noted in the model's provenance.

_MOST_WEIGHT = 1000
"""Weights are near one, so a larger one than this is a typing mistake."""


def _places(model: Model, ids: Iterable[int]) -> list[int]:
    known, ids = [one.id for one in model.prototypes], list(ids)
    if unknown := [number for number in ids if number not in known]:
        raise ProtoLensError(f"There is no prototype {listing(unknown)}. The ids are {listing(known, 100)}.")
    return [known.index(number) for number in ids]


def without_removed_phrases(model: Model, gone: Sequence[StoredPrototype] = ()) -> Model:
    """Remove every trace of the phrases of prototypes that are `gone`, and keep only their hashes and vectors."""
    if not (phrases := [one.phrase for one in gone] + logged_phrases(model)):
        return model
    removed, ids = (
        RemovedPhrases.of(phrases, encoded(model, phrases), model.provenance.removed),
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
    return without_removed_phrases(dataclasses.replace(model, provenance=model.provenance.with_edit(kind, **details)))


def without_details(typed: str) -> str:
    shown = mask(typed)
    if shown != typed:
        notify([f"A model stores no personal details, so this is kept as {shown!r}."])
    return shown


def _with_changes(model: Model, prototype: int, **changes: Any) -> Model:
    stored, (place,) = list(model.prototypes), _places(model, [prototype])
    stored[place] = dataclasses.replace(stored[place], **changes)
    return dataclasses.replace(model, prototypes=tuple(stored))


def renamed(model: Model, prototype: int, name: str) -> Model:
    """Give a prototype a name. An empty `name` takes its name away."""
    given = without_details(name.strip()) or None
    return _noted(_with_changes(model, prototype, name=given), "name", id=int(prototype), name=given)


def with_weight(model: Model, prototype: int, weight: float) -> Model:
    """Set a prototype's weight for its own class, and none for the others. Refitting keeps it."""
    if not isinstance(model.head, LinearHead):
        raise ProtoLensError("Only a linear head has a weight for each prototype, and this model has another.")
    if not (isinstance(weight, numbers.Real) and 0 <= weight <= _MOST_WEIGHT):
        raise ProtoLensError(f"A weight must be a number from 0 to {_MOST_WEIGHT}, not {weight!r}.")
    changed = _with_changes(model, prototype, fixed_weight=float(weight))
    changed = changed.with_head(with_fixed_weights(model.head, changed.prototypes))
    if (outputs := model.provenance.validation_outputs) is not None:
        changed = recalibrated(changed, outputs)
    else:  # Without validation data, pass every text on to the transformer, and state no accuracy.
        student = model.student and dataclasses.replace(model.student, most_doubt=-1.0)
        changed = dataclasses.replace(changed, student=student, provenance=model.provenance.without_validation_scores())
    return _noted(changed, "weight", id=int(prototype), weight=float(weight))


def refitted(model: Model) -> Model:
    """Note a refit among the model's edits."""
    return _noted(model, "refit")


def with_prototypes(model: Model, kept: list[int], added: Sequence[StoredPrototype] = ()) -> Model:
    """Keep the prototypes at the places `kept`, and append the `added` ones. Until a refit, the head is linear."""
    stored, (kernel, bias, mean_score) = (*(model.prototypes[place] for place in kept), *added), model.linear_layer
    params = resized_params(model, kept, len(added), len(model.classes))
    if added:
        vectors, owners = predictor_of(model).embed([one.phrase for one in added]), np.array([x.owner for x in added])
        params["prototypes"][len(kept) :] = model.space.as_prototypes(
            vectors, owners, np.ones(len(added), bool), params
        )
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
    return _noted(
        without_removed_phrases(with_prototypes(model, kept), stored), kind, removed=[{"id": one.id} for one in stored]
    )


def pruned(model: Model, min_usage: float) -> Model:
    """Remove the prototypes that are used in less than `min_usage` of the texts. Each class keeps its most used one."""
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
    """Add a prototype that is the embedding of `phrase`, and speaks for the class numbered `owner`."""
    if not word_spans(blank_markup(phrase)):
        raise ProtoLensError("The phrase has no words.")
    phrase, name = without_details(phrase), name and without_details(name)
    _check_phrase(model, phrase)
    if same := [one.id for one in model.prototypes if one.phrase.casefold().split() == phrase.casefold().split()]:
        raise ProtoLensError(f"Prototype {same[0]} is that phrase already.")
    one = StoredPrototype(model.next_id, owner, (Example(phrase, 1.0),), name=name, typed=True)
    added = with_prototypes(model, list(range(len(model.prototypes))), [one])
    return _noted(added, "add", id=one.id, phrase=phrase, label=model.classes[owner].item())


# Make a model skip boilerplate from now on. Training on afterwards lets it learn what the boilerplate hid.


def _clauses(model: Model, phrase: str) -> list[str]:
    """Split a phrase into its sentences, as an encoder reads them."""
    shown, cutter = without_details(phrase), model.cutter
    if not letters_of(shown):
        raise ProtoLensError(f"The phrase {phrase!r} has no words.")
    return [cutter.phrase(shown[start:end]) for start, end in cutter.sentence_spans(shown)]


def ignoring(model: Model, phrases: Sequence[str] | None, texts: Sequence[str]) -> Model:
    """Make a model skip these `phrases`, or with None its shortcuts, and drop their prototypes.

    `update` must follow.
    """
    if model.encoder is not None and not hasattr(encoder_of(model), "cutter"):
        raise ProtoLensError("This model's encoder cuts its own windows, so it cannot be told to ignore one.")
    if phrases is None:
        clauses = [model.cutter.phrase(shortcut["phrase"]) for shortcut in model.provenance.shortcuts]
        if not clauses:
            raise ProtoLensError("Training found no boilerplate that gives a label away. Name the phrases to ignore.")
    else:
        clauses = [clause for phrase in as_column(phrases, "phrases") for clause in _clauses(model, phrase)]
        for clause in clauses:
            alone = dataclasses.replace(model.cutter, ignore=clause)
            if not any(alone.ignores_some(some) for some in batches(texts, 100_000)):
                raise ProtoLensError(
                    f"No text has {clause!r} as a whole clause or sentence. Give it as an explanation shows it."
                )
    lines = "\n".join(dict.fromkeys([*model.cutter.ignore.splitlines(), *clauses]))
    gone = [bool(any_of(lines).fullmatch(model.cutter.phrase(one.phrase))) for one in model.prototypes]
    kept = [place for place, matches in enumerate(gone) if not matches]
    if len(kept) < 2:
        raise ProtoLensError("Nearly every prototype is such a phrase. Train a new model with windows.ignore set.")
    provenance = model.provenance.with_edit("ignore", phrases=clauses, prototypes=sum(gone))
    return dataclasses.replace(
        with_prototypes(model, kept),
        settings={**model.settings, "windows.ignore": lines},
        cutter=dataclasses.replace(model.cutter, ignore=lines),
        provenance=provenance,
    )
