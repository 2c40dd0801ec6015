"""The last stage: from the best epoch to a finished model, with its head, its prototypes' phrases and its scores."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax import __version__
from protolens_jax.data.classes import class_counts
from protolens_jax.data.rare_words import common_english_words
from protolens_jax.data.splits import Examples, Origin, stratified_sample
from protolens_jax.inference.scorers import predict_rows
from protolens_jax.runtime.familiarity import familiarity_terms
from protolens_jax.runtime.heads import Head
from protolens_jax.runtime.model import CLOSE_CALL, Model
from protolens_jax.runtime.provenance import Provenance, ValidationOutputs, now
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.runtime.training_words import TrainingVocabulary
from protolens_jax.text.copies import text_keys
from protolens_jax.text.ragged import lengths
from protolens_jax.training.calibration import recalibrate, with_calibrated_head
from protolens_jax.training.candidates import describe_prototypes
from protolens_jax.training.fitted import Fitted
from protolens_jax.training.folds import Fold
from protolens_jax.training.head_task import HeadTask, Scored
from protolens_jax.training.progress import Progress
from protolens_jax.training.recipe import Recipe
from protolens_jax.training.task import HEAD_SAMPLE, Task
from protolens_jax.training.tree_head import fit_tree
from protolens_jax.training.usage import count_usage


def fit_head(recipe: Recipe, task: HeadTask, own: type[Head] | None) -> Head:
    """Fit the user's `own` head, a tree, or the recipe's linear one."""
    if own is not None:
        return own.fit(task)
    if task.config.head == "tree":
        return fit_tree(task)
    return recipe.fit_linear_head(task)


def _count_vocabulary(
    rows: Examples, targets: Targets, classes: np.ndarray, earlier: TrainingVocabulary | None
) -> TrainingVocabulary:
    sample = stratified_sample(rows, HEAD_SAMPLE, 0)
    names = classes.tolist()
    vocabulary = TrainingVocabulary.of(sample.texts, targets.indicators(sample.labels, len(classes)), names, earlier)
    return vocabulary.without_rare_words(common_english_words(), names)


def _record_training(recipe: Recipe, task: Task, progress: Progress, encoder: Any) -> Provenance:
    before = task.inherited.provenance
    labelled = task.train.take(np.flatnonzero(task.train.of_origin(Origin.LABELLED)))
    rows = {"training": len(labelled), "validation": len(task.validation)}
    if n_guessed := int(task.train.of_origin(Origin.GUESSED).sum()):
        rows["guessed"] = n_guessed
    return dataclasses.replace(
        before.having_learned(labelled.texts, task.validation.texts),
        vocabulary=_count_vocabulary(task.train, task.targets, task.classes, before.vocabulary),
        scores=None,
        held_out=None,
        validation_outputs=None,
        trained=now(),
        version=__version__,
        recipe=recipe.name,
        revision=getattr(encoder, "revision", None),
        class_rows=class_counts(task.train.labels, len(task.classes)).tolist(),
        rows=rows,
        validated=None,
        shortcuts=progress.shortcuts,
    )


def _build_model(recipe: Recipe, task: Task, progress: Progress) -> Model:
    """Make the model of the best epoch. Its prototypes are final, and its head is not yet calibrated."""
    params = progress.best
    candidates = progress.candidates
    phrases = task.encoder.read_phrases(candidates.phrases)
    vectors = recipe.embed_prototypes(task, params, phrases, candidates.labels, candidates.typed)
    prototypes = task.inherited.with_ids(
        describe_prototypes(params["prototypes"], vectors, candidates, progress.owners)
    )

    if task.extensions.head is None and task.config.model.head == "linear":
        head = recipe.finish_head(task, params, progress.owners)
    else:
        head = fit_head(recipe, task.final_head_task(params, progress.owners), task.extensions.head)

    encoder = task.encoder.trained(params.get("encoder"))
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
        next_id=max(task.inherited.next_id, prototypes[-1].id + 1),
        targets=task.targets,
        provenance=_record_training(recipe, task, progress, encoder),
        close_call=close_call,
        extensions=task.extensions,
    )
    return model.with_head(head)


class ScoredFold(NamedTuple):
    """A fold's `rows`, the prototypes' `scores` for them, and what `familiarity_terms` gave."""

    rows: Examples
    scores: np.ndarray
    likeness: np.ndarray


def _score_fold(task: Task, params: Params, model: Model, fold: Fold) -> ScoredFold:
    """Score a fold's rows under `params`, which have not learned them."""
    texts = fold.held.texts
    rows = task.validation_rows if fold.held is task.validation else task.encoder.read(texts)
    prediction = predict_rows(task.scorer(params), task.encoder, texts, rows, model.head)
    if not fold.weights.all():  # Their own words must not make them look familiar.
        learned = dataclasses.replace(task.train, labels=fold.labels).take(np.flatnonzero(fold.weights))
        vocabulary = _count_vocabulary(learned, task.targets, model.classes, None)
        model = dataclasses.replace(model, provenance=dataclasses.replace(model.provenance, vocabulary=vocabulary))
    return ScoredFold(fold.held, prediction.scores, familiarity_terms(model, texts, prediction))


def _calibrate_on_folds(folds: Sequence[ScoredFold], model: Model) -> tuple[Model, Examples, np.ndarray]:
    """Set the model's confidence, thresholds and scores from the folds. Also give their rows and their logits."""
    rows = functools.reduce(Examples.then, (fold.rows for fold in folds))
    scores = np.concatenate([fold.scores for fold in folds])
    outputs = ValidationOutputs(
        keys=text_keys(rows.texts),
        labels=rows.labels,
        drawn=np.array(False),
        lengths=lengths(rows.texts),
        scores=scores[None],
        likeness=np.concatenate([fold.likeness for fold in folds])[None],
        unknown=np.zeros(len(rows)),
        folds=np.array(len(folds)) if len(folds) > 1 else None,
    )
    model = with_calibrated_head(model, model.head, Scored.of(scores, rows, model.class_weights))
    model = recalibrate(model, outputs)
    return model, rows, model.head.logits(scores)


def finish_model(recipe: Recipe, task: Task, progress: Progress, folds: Sequence[Fold]) -> Fitted:
    """Build the model of the best epoch, calibrate it on the rows of the `folds`, and count its prototypes' uses."""
    model = _build_model(recipe, task, progress)

    held_out = task.validation
    logits = np.empty((0, len(model.classes)))
    if folds:
        scored = [_score_fold(task, recipe.params_without(fold, task, progress, model), model, fold) for fold in folds]
        model, held_out, logits = _calibrate_on_folds(scored, model)

    rows, _ = task.sample(HEAD_SAMPLE)
    predictions = task.scorer(progress.best).predictions(rows, model.head, task.encoder.reader)
    model = count_usage(model, (prediction for _, prediction in predictions))
    return Fitted(model, progress, logits, task, held_out)
