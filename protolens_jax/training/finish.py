"""The last stage: from the best epoch to a finished model, with its head and its prototypes' phrases."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax import __version__
from protolens_jax.data.labels import class_counts
from protolens_jax.data.masking import common_english_words
from protolens_jax.data.splits import Origin, stratified_sample
from protolens_jax.heads.calibration import calibrated
from protolens_jax.heads.linear import fit_competing, fit_linear, recentred
from protolens_jax.heads.task import HeadTask, Scored
from protolens_jax.heads.tree import fit_tree
from protolens_jax.model.leaning import FEW_CLASSES
from protolens_jax.runtime.heads import CompetingHead, Head, Linear, LinearHead
from protolens_jax.runtime.model import CLOSE_CALL, Model, StoredPrototype
from protolens_jax.runtime.provenance import Provenance, now
from protolens_jax.runtime.tensors import Params
from protolens_jax.runtime.wording import Wording
from protolens_jax.themes import with_themes
from protolens_jax.training.anchors import describe
from protolens_jax.training.carry_over import carried_prototypes
from protolens_jax.training.progress import Progress
from protolens_jax.training.recalibrate import readings_of, recalibrated
from protolens_jax.training.setup import Setup
from protolens_jax.training.task import Task
from protolens_jax.training.usage import with_usage

HEAD_SAMPLE = 50_000


def fitted_head(task: HeadTask, own: type[Head] | None) -> Head:
    if own is not None:
        return own.fit(task)
    return (
        fit_tree(task)
        if task.config.head == "tree"
        else fit_competing(task)
        if task.config.score == "nearest"
        else fit_linear(task)
    )


def _final_head(task: Task, params: Params, owners: np.ndarray, validation: Scored) -> Head:
    trained, linear = Linear.of(params), task.extensions.head is None and task.config.model.head == "linear"
    if linear and "owners" in params:  # Weights refitted on the rows that the leaning has learned come out too sure.
        return CompetingHead(trained)
    train = task.scored_sample(params, HEAD_SAMPLE)
    if linear and not task.config.align.snap:  # The prototypes are those that the head was trained with.
        return recentred(trained, train.scores)
    return fitted_head(task.head_task(train, validation, owners, trained), task.extensions.head)


def _after_training(before: Provenance, task: Task, classes: np.ndarray, encoder: Any) -> Provenance:
    train, some = task.train, stratified_sample(task.train, HEAD_SAMPLE, 0)
    labelled, guessed = train.take(np.flatnonzero(train.of_origin(Origin.LABELLED))), train.of_origin(Origin.GUESSED)
    rows = {"training": len(labelled), "validation": len(task.validation)}
    return dataclasses.replace(
        before.having_learned(labelled.texts, task.validation.texts),
        wording=Wording.of(
            some.texts, task.targets.indicators(some.labels, len(classes)), classes.tolist(), before.wording
        ).without_rare_words(common_english_words(), classes.tolist()),
        trained=now(),
        version=__version__,
        revision=getattr(encoder, "revision", None),
        class_rows=class_counts(train.labels, len(classes)).tolist(),
        rows=rows | ({"guessed": int(guessed.sum())} if guessed.any() else {}),
        validated=None,
    )


def with_fixed_weights(head: Head, prototypes: Sequence[StoredPrototype]) -> Head:
    """`head` with the weights that the user set. The logits of a text that matches nothing stay as they are."""
    fixed = [(place, prototype) for place, prototype in enumerate(prototypes) if prototype.fixed_weight is not None]
    if not fixed or not isinstance(head, LinearHead):
        return head
    kernel, (before, bias, mean_score) = head.layer.kernel.copy(), head.layer
    for place, prototype in fixed:
        kernel[place] = 0.0
        kernel[place, prototype.owner] = prototype.fixed_weight
    return type(head)(Linear(kernel, bias + mean_score @ (kernel - before), mean_score))


def with_calibrated_head(model: Model, head: Head, held_out: Scored) -> Model:
    """`model` under `head`, with its probabilities calibrated and its thresholds set on these rows."""
    head = calibrated(head, held_out, model.targets, functools.partial(with_fixed_weights, prototypes=model.prototypes))
    targets = model.targets.tuned(head.logits(held_out.scores), held_out.labels)
    return dataclasses.replace(model.with_head(head), targets=targets)


def uncalibrated(task: Task, progress: Progress, setup: Setup, head: Head) -> Model:
    """The model of the best epoch, whose prototypes are final."""
    params, earlier, candidates = progress.best, setup.earlier, progress.candidates
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    prototypes = describe(params["prototypes"], vectors, candidates, progress.owners)
    prototypes = prototypes if earlier is None else carried_prototypes(prototypes, earlier)
    encoder = task.encoder.trained(params.get("encoder"))
    provenance = _after_training(earlier.provenance if earlier else Provenance(), task, setup.classes, encoder)
    return Model(
        task.config.flat(), task.extensions.cutter(task.config), encoder,
        {name: value for name, value in params.items() if name != "encoder"}, head, setup.classes, task.class_weights,
        prototypes, max(earlier.next_id if earlier else 0, prototypes[-1].id + 1), task.targets,
        dataclasses.replace(provenance, shortcuts=progress.shortcuts), extensions=task.extensions,
        close_call=CLOSE_CALL * (2 if len(setup.classes) > FEW_CLASSES else 1),  # Many classes take larger weights.
    )  # fmt: skip


def with_use_and_themes(model: Model, task: Task, params: Params) -> Model:
    used = task.scorer(params).predictions(task.sample(HEAD_SAMPLE)[0], model.head, task.encoder.reader)
    return with_themes(with_usage(model, (part for _, part in used)))


def finish(task: Task, progress: Progress, setup: Setup) -> tuple[Model, np.ndarray]:
    """The calibrated model, and its logits for the validation rows."""
    params, texts = progress.best, task.validation.texts
    found = task.scorer(params).predict(task.encoder, texts, task.validation_rows, LinearHead(Linear.of(params)))
    validation = Scored.of(found.scores, task.validation, task.class_weights)
    head = _final_head(task, params, progress.owners, validation)
    model = with_calibrated_head(uncalibrated(task, progress, setup, head), head, validation)
    model = recalibrated(model, readings_of(model, texts, task.validation.labels, found))
    return with_use_and_themes(model, task, params), model.head.logits(validation.scores)


def with_later_leaning(model: Model, task: Task, leaning: Params) -> Model:
    """`model` with a leaning that has learned from the held-out rows. Its scores stay those of the one that it had."""
    params, phrases = model.params | {"leaning": leaning}, [prototype.phrase for prototype in model.prototypes]
    params["prototypes"] = task.embed(params, task.encoder.read_phrases(phrases))
    provenance = dataclasses.replace(model.provenance, validated=model.params["leaning"])
    return dataclasses.replace(model, params=params, provenance=provenance)
