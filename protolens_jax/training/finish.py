"""The last stage: from the best epoch to a finished model, with its head and its prototypes' phrases."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax import __version__
from protolens_jax.data.labels import class_counts
from protolens_jax.data.rare_words import common_english_words
from protolens_jax.data.splits import Examples, Origin, stratified_sample
from protolens_jax.inference.networks import predict_rows
from protolens_jax.runtime.heads import CompetingHead, Head, Linear, LinearHead
from protolens_jax.runtime.model import CLOSE_CALL, Model, StoredPrototype
from protolens_jax.runtime.provenance import Provenance, TrainingVocabulary, ValidationOutputs, now
from protolens_jax.runtime.records import TOP
from protolens_jax.runtime.review import familiarity_terms
from protolens_jax.runtime.score import Prediction
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.ragged import lengths
from protolens_jax.text.words import text_keys
from protolens_jax.training.alignment import describe
from protolens_jax.training.calibration import calibrated, recalibrated, with_thresholds
from protolens_jax.training.folds import Fold
from protolens_jax.training.heads import HeadTask, Scored, fit_competing, fit_linear, fit_tree, recentred
from protolens_jax.training.progress import Progress
from protolens_jax.training.task import Task

# Note how much the training texts use each prototype.


def _among_the_top(model: Model, scores: np.ndarray) -> np.ndarray:
    """Say whether each prototype is present and among the strongest in each text, for or against, [N, K]."""
    excess, kernel = scores - model.linear_layer.mean_score, model.linear_layer.kernel
    direction = model.targets.direction(model.linear_layer.logits(scores))
    force = np.maximum(excess, 0.0) * np.abs(direction @ kernel.T)
    least = np.sort(force, axis=1)[:, -min(TOP, force.shape[1]), None]
    return (force >= least) & (force > 0)


def _credited(model: Model, found: Prediction) -> np.ndarray:
    """Count the texts in which each prototype gives some window most of its support, for the label or against it."""
    texts, windows, prototypes, _, shares = found.matches
    supports = shares * (model.targets.direction(found.logits) @ model.linear_layer.kernel.T)[texts, prototypes]
    windows = found.edges[texts] + windows
    along, most = supports * np.sign(np.bincount(windows, supports))[windows], np.zeros(len(found.closeness))
    np.maximum.at(most, windows, along)
    leading, credited = (along == most[windows]) & (along > 0), np.zeros(found.scores.shape, bool)
    credited[texts[leading], prototypes[leading]] = True
    return credited.sum(axis=0)


def with_usage(model: Model, predictions: Iterable[Prediction]) -> Model:
    """Record how much each prototype is used in the model's `predictions` for training texts."""
    parts = [(len(x.scores), _among_the_top(model, x.scores).sum(axis=0), _credited(model, x)) for x in predictions]
    texts, top, credited = (np.sum(column, axis=0) for column in zip(*parts, strict=True))
    rows = zip(model.prototypes, (top / texts).tolist(), credited.tolist(), strict=True)
    return dataclasses.replace(model, prototypes=tuple(dataclasses.replace(p, usage=u, n_texts=n) for p, u, n in rows))


# The finished model.

HEAD_SAMPLE = 50_000
"""A head is fitted to at most this many rows. It has few parameters, so more would only take longer."""


def fitted_head(task: HeadTask, own: type[Head] | None) -> Head:
    if own is not None:
        return own.fit(task)
    if task.config.head == "tree":
        return fit_tree(task)
    return fit_competing(task) if task.config.score == "nearest" else fit_linear(task)


def _final_head(task: Task, params: Params, owners: np.ndarray) -> Head:
    trained, linear = Linear.of(params), task.extensions.head is None and task.config.model.head == "linear"
    if linear and "owners" in params:  # Weights refitted on the rows that the leaning has learned come out too sure.
        return CompetingHead(trained)
    train = task.scored_sample(params, HEAD_SAMPLE)
    if linear and not task.config.align.snap:  # The prototypes are those that the head was trained with.
        return recentred(trained, train.scores)
    validation = Scored.of(task.scorer(params).scores(task.validation_rows), task.validation, task.class_weights)
    return fitted_head(task.head_task(train, validation, owners, trained), task.extensions.head)


def _vocabulary(
    rows: Examples, targets: Targets, classes: np.ndarray, earlier: TrainingVocabulary | None
) -> TrainingVocabulary:
    some, names = stratified_sample(rows, HEAD_SAMPLE, 0), classes.tolist()
    found = TrainingVocabulary.of(some.texts, targets.indicators(some.labels, len(classes)), names, earlier)
    return found.without_rare_words(common_english_words(), names)


def _after_training(before: Provenance, task: Task, classes: np.ndarray, encoder: Any) -> Provenance:
    train = task.train
    labelled, guessed = train.take(np.flatnonzero(train.of_origin(Origin.LABELLED))), train.of_origin(Origin.GUESSED)
    rows = {"training": len(labelled), "validation": len(task.validation)}
    return dataclasses.replace(
        before.having_learned(labelled.texts, task.validation.texts),
        vocabulary=_vocabulary(train, task.targets, classes, before.vocabulary),
        scores=None,
        held_out=None,
        validation_outputs=None,
        trained=now(),
        version=__version__,
        revision=getattr(encoder, "revision", None),
        class_rows=class_counts(train.labels, len(classes)).tolist(),
        rows=rows | ({"guessed": int(guessed.sum())} if guessed.any() else {}),
        validated=None,
    )


def with_fixed_weights(head: Head, prototypes: Sequence[StoredPrototype]) -> Head:
    """Put back the weights that the user has set. The logits of a text that matches nothing stay as they are."""
    fixed = [(place, prototype) for place, prototype in enumerate(prototypes) if prototype.fixed_weight is not None]
    if not fixed or not isinstance(head, LinearHead):
        return head
    kernel, (before, bias, mean_score) = head.layer.kernel.copy(), head.layer
    for place, prototype in fixed:
        kernel[place] = 0.0
        kernel[place, prototype.owner] = prototype.fixed_weight
    return type(head)(Linear(kernel, bias + mean_score @ (kernel - before), mean_score))


def with_calibrated_head(model: Model, head: Head, held_out: Scored) -> Model:
    """Give the model this `head`, with its probabilities calibrated and its thresholds set on these rows."""
    head = calibrated(head, held_out, model.targets, functools.partial(with_fixed_weights, prototypes=model.prototypes))
    return with_thresholds(model.with_head(head), held_out.scores, held_out.labels)


def uncalibrated(task: Task, progress: Progress) -> Model:
    """Make the model of the best epoch. Its prototypes are final."""
    params, inherited, candidates = progress.best, task.inherited, progress.candidates
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    vectors = task.as_prototypes(params, vectors, candidates.labels, candidates.typed)
    prototypes = inherited.with_ids(describe(params["prototypes"], vectors, candidates, progress.owners))
    encoder, head = task.encoder.trained(params.get("encoder")), _final_head(task, params, progress.owners)
    provenance = _after_training(inherited.provenance, task, task.classes, encoder)
    # Rounding moves a margin in step with the weights, which are larger for more classes.
    close_call = round(CLOSE_CALL * math.log2(len(task.classes)) ** 0.4, 2)
    model = Model(
        settings=task.config.flat(),
        cutter=task.cutter,
        encoder=encoder,
        params={name: value for name, value in params.items() if name != "encoder"},
        head=head,
        classes=task.classes,
        class_weights=task.class_weights,
        prototypes=prototypes,
        next_id=max(inherited.next_id, prototypes[-1].id + 1),
        targets=task.targets,
        provenance=dataclasses.replace(provenance, shortcuts=progress.shortcuts),
        close_call=close_call,
        extensions=task.extensions,
    )
    return model.with_head(head)


class ScoredFold(NamedTuple):
    """A fold's `rows`, the prototypes' `scores` for them, and what `familiarity_terms` gave."""

    rows: Examples
    scores: np.ndarray
    likeness: np.ndarray


def scored(task: Task, params: Params, model: Model, fold: Fold) -> ScoredFold:
    """Score a fold's rows under `params`, which have not learned them."""
    texts = fold.held.texts
    rows = task.validation_rows if fold.held is task.validation else task.encoder.read(texts)
    found = predict_rows(task.scorer(params), task.encoder, texts, rows, model.head)
    if not fold.weights.all():  # Their own words must not make them look familiar.
        learned = dataclasses.replace(task.train, labels=fold.labels).take(np.flatnonzero(fold.weights))
        vocabulary = _vocabulary(learned, task.targets, model.classes, None)
        model = dataclasses.replace(model, provenance=dataclasses.replace(model.provenance, vocabulary=vocabulary))
    return ScoredFold(fold.held, found.scores, familiarity_terms(model, texts, found))


def calibrated_on(folds: Sequence[ScoredFold], model: Model, task: Task) -> tuple[Model, Examples, np.ndarray]:
    """Set the model's confidence, thresholds and scores from the folds. Also give their rows and their logits."""
    if not folds:
        return model, task.validation, np.empty((0, len(model.classes)))
    rows = functools.reduce(Examples.then, (fold.rows for fold in folds))
    scores, likeness = (np.concatenate(parts) for parts in list(zip(*folds, strict=True))[1:])
    outputs = ValidationOutputs(
        text_keys(rows.texts), rows.labels, np.array(False), lengths(rows.texts), scores[None], likeness[None],
        np.zeros(len(rows)), np.array(len(folds)) if len(folds) > 1 else None,
    )  # fmt: skip
    model = recalibrated(with_calibrated_head(model, model.head, Scored.of(scores, rows, task.class_weights)), outputs)
    return model, rows, model.head.logits(scores)


def with_training_usage(model: Model, task: Task, params: Params) -> Model:
    used = task.scorer(params).predictions(task.sample(HEAD_SAMPLE)[0], model.head, task.encoder.reader)
    return with_usage(model, (part for _, part in used))
