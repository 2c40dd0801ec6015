"""Train on every one of a few rows, and judge the result by cross-validation.

There are too few to choose an epoch on, so the model is the one that training starts from: its leaning, and phrases
of even weight.
"""

import warnings
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from protolens_jax.config.combined import Config
from protolens_jax.data.hints import named
from protolens_jax.data.masking import Masker
from protolens_jax.data.splits import Examples, Origin, folds_of, stratified_sample
from protolens_jax.extensions import Extensions
from protolens_jax.heads.task import Scored
from protolens_jax.predicting import predictor_of
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning
from protolens_jax.runtime.heads import CompetingHead, Linear
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.prediction import Prediction
from protolens_jax.runtime.provenance import Readings
from protolens_jax.runtime.review import likeness_of
from protolens_jax.text.copies import text_keys
from protolens_jax.text.ragged import lengths
from protolens_jax.training.finish import uncalibrated, with_calibrated_head
from protolens_jax.training.guessing import BLOCK, with_guessed_rows
from protolens_jax.training.progress import Progress
from protolens_jax.training.recalibrate import recalibrated
from protolens_jax.training.setup import Setup, task_of
from protolens_jax.training.sizing import prototype_count
from protolens_jax.training.start import start
from protolens_jax.training.task import Task

_FOLDS, _MOST_UNNAMED = 5, 20
_FEW_ROWS, _FEW_FOR_EACH_CLASS = 200, 15


def has_few_rows(config: Config, rows: Examples, n_classes: int, extensions: Extensions) -> bool:
    """A user who sets the epochs, or changes what they train, gets them, and held-out rows to judge them on."""
    model, encoder = config.model, config.encoder
    default = model.score == "nearest" and model.adapter and model.head == "linear" and encoder.kind != "light"
    trained = config.train.epochs or encoder.fine_tune or extensions.names(training=True).keys() - {"encoder"}
    few = len(rows) < (most := max(_FEW_ROWS, _FEW_FOR_EACH_CLASS * n_classes)) or 0 < config.data.max_train < most
    return bool(default and not trained and few and rows.labels.dtype.kind != "f")


def few_rows(rows: Examples, classes: np.ndarray, config: Config) -> Examples:
    """Those to train on. One for each class will do, unless the labels look like the rows' own numbers or texts."""
    rows = rows if rows.weights is None else rows.take(np.flatnonzero(rows.weights))
    if len(rows) == len(classes) > _MOST_UNNAMED and len(named(classes)) < len(classes) / 2:
        raise ProtoLensError(f"Each of the {len(rows):,} texts has a label of its own. Check the label column.")
    return stratified_sample(rows, config.data.max_train, config.train.seed)


class OutOfFold(NamedTuple):
    """The `rows` that have been predicted so far, in order, and for each fold its model and its prediction."""

    rows: Examples
    folds: list[tuple[Model, Prediction]]

    def correct(self) -> np.ndarray:
        return self.folds[0][0].targets.correct(
            np.concatenate([found.logits for _, found in self.folds]), self.rows.labels
        )


def first_model(setup: Setup, masker: Masker, *, verbose: bool) -> tuple[Task, Progress, Model]:
    encoder = setup.encoder(progress=verbose)
    task = task_of(setup, encoder, prototype_count(setup.config, setup.train, encoder), verbose=verbose)
    progress = start(task, setup, masker)
    task = task.with_prototypes(len(progress.owners))
    return task, progress, uncalibrated(task, progress, setup, CompetingHead(Linear.of(progress.best)))


def cross_validated(setup: Setup, masker: Masker, *, verbose: bool) -> OutOfFold:
    """Each fold's model starts from nothing, and guesses labels from its own rows alone."""
    rows = setup.train.take(np.flatnonzero(setup.train.of_origin(Origin.LABELLED)))
    folds, parts, order = folds_of(rows, _FOLDS, setup.config.train.seed), [], []
    for fold in tqdm(np.unique(folds).tolist(), "Cross-validating", unit="fold", delay=2, disable=not verbose):
        kept = np.setdiff1d(np.arange(len(setup.train)), held := np.flatnonzero(folds == fold))
        own = setup._replace(train=setup.train.take(kept), earlier=None, unlabelled=setup.unlabelled[:BLOCK])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ProtoLensWarning)  # The final model gives them.
            model = first_model(with_guessed_rows(own, progress=verbose), masker, verbose=verbose)[2]
        parts.append((model, predictor_of(model, cached=True).predict(rows.take(held).texts)))
        order.append(held)
    return OutOfFold(rows.take(np.concatenate(order)), parts)


def calibrated_out_of_fold(model: Model, found: OutOfFold) -> tuple[Model, np.ndarray]:
    """`model` with its confidence, bars and scores from the folds' predictions, and their logits under its head.

    A fold's prototype passes its score to the model's nearest one of the same class.
    """
    rows, predictor, scores, likeness, done = found.rows, predictor_of(model, cached=True), [], [], 0
    for own, prediction in found.folds:
        cosines = predictor.embed([prototype.phrase for prototype in own.prototypes]) @ model.params["prototypes"].T
        nearest = np.where(own.owners[:, None] == model.owners, cosines, -2.0).argmax(axis=1)
        scores.append(prediction.scores @ np.eye(len(model.prototypes), dtype=np.float32)[nearest])
        likeness.append(likeness_of(own, rows.texts[done : (done := done + len(scores[-1]))], prediction))
    scored = Scored.of(np.concatenate(scores), rows, model.class_weights)
    readings = Readings(
        text_keys(rows.texts), rows.labels, np.array(False), lengths(rows.texts), scored.scores[None],
        np.concatenate(likeness)[None], np.zeros(len(rows)), np.array(len(found.folds)),
    )  # fmt: skip
    model = recalibrated(with_calibrated_head(model, model.head, scored), readings)
    return model, model.head.logits(scored.scores)
