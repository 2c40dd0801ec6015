"""The last stage: from the best epoch to a finished model, with its head and its prototypes' phrases."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax import __version__
from protolens_jax.data.labels import class_counts
from protolens_jax.data.masking import common_english_words
from protolens_jax.data.splits import Examples, Origin, stratified_sample
from protolens_jax.heads.calibration import calibrated
from protolens_jax.heads.linear import fit_competing, fit_linear, recentred
from protolens_jax.heads.task import HeadTask, Scored
from protolens_jax.heads.tree import fit_tree
from protolens_jax.runtime.heads import CompetingHead, Head, Linear, LinearHead
from protolens_jax.runtime.model import CLOSE_CALL, Model, StoredPrototype
from protolens_jax.runtime.provenance import Provenance, Readings, now
from protolens_jax.runtime.review import likeness_of
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.runtime.wording import Wording
from protolens_jax.scoring import predict_rows
from protolens_jax.text.copies import text_keys
from protolens_jax.text.ragged import lengths
from protolens_jax.training.anchors import describe
from protolens_jax.training.folds import Fold
from protolens_jax.training.progress import Progress
from protolens_jax.training.recalibrate import recalibrated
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


def _final_head(task: Task, params: Params, owners: np.ndarray) -> Head:
    trained, linear = Linear.of(params), task.extensions.head is None and task.config.model.head == "linear"
    if linear and "owners" in params:  # Weights refitted on the rows that the leaning has learned come out too sure.
        return CompetingHead(trained)
    train = task.scored_sample(params, HEAD_SAMPLE)
    if linear and not task.config.align.snap:  # The prototypes are those that the head was trained with.
        return recentred(trained, train.scores)
    validation = Scored.of(task.scorer(params).scores(task.validation_rows), task.validation, task.class_weights)
    return fitted_head(task.head_task(train, validation, owners, trained), task.extensions.head)


def _wording(rows: Examples, targets: Targets, classes: np.ndarray, earlier: Wording | None) -> Wording:
    some, names = stratified_sample(rows, HEAD_SAMPLE, 0), classes.tolist()
    found = Wording.of(some.texts, targets.indicators(some.labels, len(classes)), names, earlier)
    return found.without_rare_words(common_english_words(), names)


def _after_training(before: Provenance, task: Task, classes: np.ndarray, encoder: Any) -> Provenance:
    train = task.train
    labelled, guessed = train.take(np.flatnonzero(train.of_origin(Origin.LABELLED))), train.of_origin(Origin.GUESSED)
    rows = {"training": len(labelled), "validation": len(task.validation)}
    return dataclasses.replace(
        before.having_learned(labelled.texts, task.validation.texts),
        wording=_wording(train, task.targets, classes, before.wording),
        scores=None,
        held_out=None,
        readings=None,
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


def uncalibrated(task: Task, progress: Progress, setup: Setup) -> Model:
    """The model of the best epoch, whose prototypes are final."""
    params, inherited, candidates = progress.best, setup.inherited, progress.candidates
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    vectors = task.as_prototypes(params, vectors, candidates.labels, candidates.typed)
    prototypes = inherited.with_ids(describe(params["prototypes"], vectors, candidates, progress.owners))
    encoder, head = task.encoder.trained(params.get("encoder")), _final_head(task, params, progress.owners)
    provenance = _after_training(inherited.provenance, task, setup.classes, encoder)
    # Rounding moves a margin in step with the weights, which are larger for more classes.
    close_call = round(CLOSE_CALL * math.log2(len(setup.classes)) ** 0.4, 2)
    return Model(
        task.config.flat(), task.extensions.cutter(task.config), encoder,
        {name: value for name, value in params.items() if name != "encoder"}, head, setup.classes, task.class_weights,
        prototypes, max(inherited.next_id, prototypes[-1].id + 1), task.targets,
        dataclasses.replace(provenance, shortcuts=progress.shortcuts), extensions=task.extensions,
        close_call=close_call,
    ).with_head(head)  # fmt: skip


class ScoredFold(NamedTuple):
    """A fold's `rows`, the prototypes' `scores` for them, and what `likeness_of` gave."""

    rows: Examples
    scores: np.ndarray
    likeness: np.ndarray


def scored(task: Task, params: Params, model: Model, fold: Fold) -> ScoredFold:
    """The fold's rows under `params`, which have not learned them."""
    texts = fold.held.texts
    rows = task.validation_rows if fold.held is task.validation else task.encoder.read(texts)
    found = predict_rows(task.scorer(params), task.encoder, texts, rows, model.head)
    if not fold.weights.all():  # Their own words must not make them look familiar.
        learned = dataclasses.replace(task.train, labels=fold.labels).take(np.flatnonzero(fold.weights))
        wording = _wording(learned, task.targets, model.classes, None)
        model = dataclasses.replace(model, provenance=dataclasses.replace(model.provenance, wording=wording))
    return ScoredFold(fold.held, found.scores, likeness_of(model, texts, found))


def calibrated_on(folds: Sequence[ScoredFold], model: Model, task: Task) -> tuple[Model, Examples, np.ndarray]:
    """`model` with its confidence, thresholds and scores from the folds, those folds' rows, and their logits."""
    if not folds:
        return model, task.validation, np.empty((0, len(model.classes)))
    rows = functools.reduce(Examples.then, (fold.rows for fold in folds))
    scores, likeness = (np.concatenate(parts) for parts in list(zip(*folds, strict=True))[1:])
    readings = Readings(
        text_keys(rows.texts), rows.labels, np.array(False), lengths(rows.texts), scores[None], likeness[None],
        np.zeros(len(rows)), np.array(len(folds)) if len(folds) > 1 else None,
    )  # fmt: skip
    model = recalibrated(with_calibrated_head(model, model.head, Scored.of(scores, rows, task.class_weights)), readings)
    return model, rows, model.head.logits(scores)


def with_training_usage(model: Model, task: Task, params: Params) -> Model:
    used = task.scorer(params).predictions(task.sample(HEAD_SAMPLE)[0], model.head, task.encoder.reader)
    return with_usage(model, (part for _, part in used))
