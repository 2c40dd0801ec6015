"""Make a finished model of parameters that were trained in a user's own loop."""

import dataclasses
from typing import Any

import jax
import numpy as np

from protolens_jax.config.config import Config, refuse_first_fault
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import pretrained_of
from protolens_jax.encoders.building import encoder_of
from protolens_jax.inference.networks import network_of
from protolens_jax.model.forward import param_shapes, without_encoder
from protolens_jax.recipes.choosing import recipe_of
from protolens_jax.runtime.errors import ProtoLensError, listing, notify
from protolens_jax.runtime.heads import Linear
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.copies import text_keys
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.candidates import Candidates, assign_candidates, phrase_key
from protolens_jax.training.finish import finish_model
from protolens_jax.training.folds import guess_and_fold
from protolens_jax.training.progress import Progress
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.sampled_phrases import sample_phrases
from protolens_jax.training.setup import Setup
from protolens_jax.training.task import Task, encode_task
from protolens_jax.training.warm_start import WarmStart

_MOST_SEEN = 0.05
"""A larger share of the validation texts must not have been learned. Real tables hold a few copies."""


def _shapes_by_name(params: Params) -> dict[str, tuple[int, ...]]:
    named = jax.tree.leaves_with_path(params)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): np.shape(array) for path, array in named}


def _check_params(model: Model, params: Params) -> None:
    """Refuse parameters that are not those of the model's network. The number of prototypes may differ."""
    if not isinstance(params, dict) or np.ndim(params.get("prototypes", ())) != 2:
        raise ProtoLensError("params must be a dict like `params_`. From a TrainState, give `params | frozen`.")
    network, _ = network_of(model, encoder_of(model))
    wanted = _shapes_by_name(param_shapes(without_encoder(network, n_prototypes=len(params["prototypes"]))))
    given = _shapes_by_name(params)
    if missing := [name for name in wanted if name not in given]:
        raise ProtoLensError(f"params lacks {listing(missing)}. From a TrainState, give `params | frozen`.")
    for name, shape in wanted.items():
        if given[name] != shape:
            raise ProtoLensError(f"In params, {name} has the shape {given[name]}, where `network_` has {shape}.")
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(params)):
        raise ProtoLensError("params holds numbers that are not finite.")


def _check_model_and_rows(model: Model, train: Examples, validation: Examples) -> None:
    refuse_first_fault(
        {
            "An earlier release trained this model in a way that today's cannot repeat. Fit a new one first.": bool(
                model.retraining.settings or model.retraining.refusal or model.extensions.bases
            ),
            "This model holds only a student. Start from one with a transformer, and speed the result up.": (
                model.encoder is None
            ),
            "with_params needs some training rows and some validation rows.": not (len(train) and len(validation)),
        }
    )
    is_seen = model.provenance.trained_on(validation.texts)
    is_seen |= np.isin(text_keys(validation.texts), text_keys(train.texts))
    if is_seen.mean() > _MOST_SEEN:
        notify(
            [
                f"{is_seen.sum():,} of the {len(validation):,} validation texts were given to `fit` or are among the "
                "training rows, so the new model's scores and confidence are too high."
            ]
        )


def _make_setup(model: Model, params: Params, train: Examples, validation: Examples) -> Setup:
    """Keep all that the model chose: its encoder, its windows and its classes. Nothing is left to train."""
    settled = {"model.n_prototypes": len(params["prototypes"]), "encoder.fine_tune": False, "align.enabled": False}
    provenance = dataclasses.replace(model.provenance, edits=())
    return Setup(
        config=Config.of(model.settings).updated(settled),
        pretrained=pretrained_of(model),
        reader=params.get("reader"),
        extensions=model.extensions,
        train=train,
        validation=validation,
        student_only=train.none(),
        classes=model.classes,
        class_weights=model.class_weights,
        targets=model.targets.untuned(),
        earlier=model,
        notices=[],
        typed=(),
        unlabelled=(),
        inherited=WarmStart(provenance=provenance),
    )


def _gather_candidates(task: Task, model: Model, n_prototypes: int) -> Candidates:
    """Take the model's own phrases, so that a prototype that has not moved keeps its one, and more from the rows."""
    kept = [prototype for prototype in model.prototypes if not (prototype.typed or prototype.guessed)]
    taken = {phrase_key(prototype.phrase, task.cutter) for prototype in kept}
    sampled = sample_phrases(task, n_prototypes)
    is_allowed = np.array([phrase_key(phrase, task.cutter) not in taken for phrase in sampled.phrases], bool)
    if model.provenance.removed is not None:
        is_allowed &= ~model.provenance.removed.within(sampled.phrases)
    others = sampled.take(np.flatnonzero(is_allowed))
    owners = np.array([prototype.owner for prototype in kept], np.int64)
    return Candidates([prototype.phrase for prototype in kept] + others.phrases, np.append(owners, others.labels))


def _tie_to_phrases(recipe: Recipe, task: Task, params: Params, candidates: Candidates) -> Progress:
    """Give each prototype the nearest phrase of its class. The recipe says whether it then moves onto that."""
    owners = np.argmax(params.get("owners", params["head"]["kernel"]), axis=1)
    n_classes = len(task.classes)
    is_short = np.bincount(candidates.labels, minlength=n_classes) < np.bincount(owners, minlength=n_classes)
    if is_short.any():
        raise ProtoLensError(
            f"The texts of {listing(task.classes[is_short].tolist())} hold fewer distinct phrases than there are "
            "prototypes for them. Give the rows that the parameters were trained on."
        )
    phrases = task.encoder.read_phrases(candidates.phrases)
    vectors = recipe.embed_prototypes(task, params, phrases, candidates.labels, candidates.typed)
    chosen = assign_candidates(params["prototypes"], owners, vectors, candidates)

    progress = Progress(candidates, owners, chosen, params, best=params)
    progress.best = params | {"prototypes": recipe.align(task, progress, params, phrases).final}
    return progress


def adopt_params(model: Model, given: Any, train: Examples, validation: Examples, *, verbose: bool) -> Model:
    """Finish the `given` parameters as training finishes its own, with the encoder, windows and classes of `model`.

    The new model's one edit has the accuracy of the parameters as they were given, and its own.
    """
    _check_model_and_rows(model, train, validation)
    _check_params(model, given)
    params: Params = jax.tree.map(np.array, given)
    if model.student is not None:
        notify(["The new model has no student, since that learned from other parameters. Speed it up again."])
    if "encoder" in params:
        model = dataclasses.replace(model, encoder=encoder_of(model).trained(params.pop("encoder")))

    recipe = recipe_of(model)
    setup = _make_setup(model, params, train, validation)
    encoder = setup.make_encoder(progress=verbose)
    setup, folds = guess_and_fold(setup, encoder)
    task = encode_task(setup, encoder, recipe.network, verbose=verbose)
    logits_as_given = Linear.of(params).logits(task.scorer(params).scores(task.validation_rows))

    candidates = _gather_candidates(task, model, len(params["prototypes"]))
    new = finish_model(recipe, task, _tie_to_phrases(recipe, task, params, candidates), folds).model
    provenance = new.provenance.with_edit(
        "own parameters",
        accuracy_before=float(task.targets.correct(logits_as_given, validation.labels).mean()),
        accuracy_after=validation_metrics(new)["accuracy"],
        rows=len(validation),
    )
    settings = {**model.settings, "model.n_prototypes": len(new.prototypes)}
    return dataclasses.replace(new, settings=settings, provenance=provenance)
