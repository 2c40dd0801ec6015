"""From labelled texts to a finished model. `train.py`, `protolens train` and the estimator all end here.

    rows -> clauses -> vectors -> class MLP -> phrases -> mixture, alignment and weights -> calibration

The stages are the same for every kind of label and any number of rows. The paper's recipe has no class MLP, and
chooses its first prototypes in its own way.
"""

import dataclasses
import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.hints import NO_HINTS, Hints, described
from protolens_jax.data.labels import Labels
from protolens_jax.data.rare_words import count_rare_words
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import pretrained_of
from protolens_jax.inference.extensions import BUILT_IN, Extensions
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.runtime.errors import ProtoLensError, notify
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.runtime.tensors import Params
from protolens_jax.training import class_mlp
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.checks import result_notices, shortcut_notices
from protolens_jax.training.finish import calibrated_on, scored, uncalibrated, with_training_usage
from protolens_jax.training.folds import Fold, with_guesses_and_folds
from protolens_jax.training.loop import train_epochs
from protolens_jax.training.paper import paper_start
from protolens_jax.training.phrases import default_start
from protolens_jax.training.progress import Monitor, Progress
from protolens_jax.training.setup import Setup, numbered_labels, open_encoder, prepare, split_rows
from protolens_jax.training.sizing import TOO_FEW_PHRASES, prototype_count
from protolens_jax.training.speed_up import student_of
from protolens_jax.training.task import Task, WindowSample, sample_of, task_of
from protolens_jax.training.tuning import with_tuned_layers


class Fitted(NamedTuple):
    """A trained model, with what its report needs.

    `validation_logits` are for the `held_out` rows, from before it had learned them.
    """

    model: Model
    progress: Progress
    validation_logits: np.ndarray
    task: Task
    held_out: Examples

    def logits(self, examples: Examples) -> np.ndarray:
        """Score rows as the saved model does. Each process takes its share of them."""
        devices = self.task.devices
        shares = np.array_split(np.arange(len(examples)), devices.processes)
        own = predictor_of(self.model).logits(examples.take(shares[devices.rank]).texts)
        padded = np.pad(own, [(0, len(shares[0]) - len(own)), (0, 0)])
        devices.wait_for_all()
        return np.concatenate([part[: len(share)] for part, share in zip(devices.gather(padded), shares, strict=True)])


@dataclasses.dataclass
class _ClassMlps:
    """Trains the class MLP on any part of the rows. What the parts share is worked out once, and only if needed."""

    task: Task

    @functools.cached_property
    def sample(self) -> WindowSample:
        """The training rows' windows, and then the validation rows'."""
        if not len((sample := sample_of(self.task)).embeddings):
            raise ProtoLensError(TOO_FEW_PHRASES)
        return sample

    @functools.cached_property
    def space(self) -> Params:
        """The subjects' axes, the MLP before training, and any reader. An update starts from its earlier model's."""
        n_classes, dim, seed = len(self.task.classes), self.task.encoder.dim, self.task.config.train.seed
        space = self.task.inherited.space or {
            **class_mlp.subject_axes(self.sample.embeddings, n_classes, self.task.reader),
            "leaning": class_mlp.first_params(dim, n_classes, seed),
        }
        return space if self.task.reader is None else space | {"reader": self.task.reader}

    def trained(self, fold: Fold | None = None, *, validation: bool = False) -> Params:
        """Train on the training rows or on those of a `fold`, and with the `validation` rows too if asked."""
        sample, task, config = self.sample, self.task, self.task.config
        labels, weights = sample.rows.labels.copy(), sample.rows.row_weights(task.class_weights).copy()
        training = sample.places >= 0
        if fold is not None:
            labels[training], weights[training] = (x[sample.places[training]] for x in (fold.labels, fold.weights))
        weights[~training] *= validation
        found = class_mlp.trained_class_mlp(
            sample, labels, weights, self.space, task.targets,
            dropout=config.model.dropout, seed=config.train.seed,
        )  # fmt: skip
        params: Params = task.devices.from_process_0(found)
        return params


def _with_class_mlp(task: Task, params: Params, leaning: Params, model: Model) -> Params:
    """Put another class MLP into `params`, and move each prototype to where that MLP puts its phrase."""
    params, phrases = params | {"leaning": leaning}, [prototype.phrase for prototype in model.prototypes]
    vectors = task.embed(params, task.encoder.read_phrases(phrases))
    return params | {"prototypes": task.as_prototypes(params, vectors, model.owners, model.typed)}


def _params_of_fold(fold: Fold, mlps: _ClassMlps, task: Task, progress: Progress, model: Model) -> Params:
    """Give the parameters of a model that has learned neither the labels nor the phrases of the fold's rows."""
    if fold.held is task.validation:
        return progress.best
    params = _with_class_mlp(task, progress.best, mlps.trained(fold), model)
    rows = progress.candidates.rows[progress.chosen]
    return params | {"prototypes": params["prototypes"] * ((rows < 0) | (fold.weights[rows] > 0))[:, None]}


def fit(setup: Setup, monitor: Monitor) -> Fitted:
    """Train, or go on from where `monitor` says that an attempt stopped."""
    lap = monitor.stopwatch.lap

    # Rows, clauses and vectors.
    setup = with_tuned_layers(setup, progress=monitor.verbose)
    encoder = setup.make_encoder(progress=monitor.verbose)
    setup, folds = with_guesses_and_folds(setup, encoder)
    task = task_of(setup, encoder, prototype_count(setup.config, setup.train, encoder), verbose=monitor.verbose)
    rare_words, mlps = count_rare_words(setup.train, setup.unlabelled), _ClassMlps(task)
    lap("encoding")

    # The class MLP, and the phrases that are to be prototypes.
    with monitor.stage("Choosing prototypes"):
        progress = monitor.restore()
        if progress is None and task.network.prototypes_are_phrases:
            progress = default_start(task, mlps.sample, mlps.space | {"leaning": mlps.trained()}, rare_words)
        progress = progress or paper_start(task, rare_words)
    task = task.with_prototypes(len(progress.owners))
    lap("starting")

    # The mixture, the alignment and the weights.
    train_epochs(task, progress, monitor)
    lap("epochs")

    # Calibration, on rows that were held out. The class MLP then learns from those too.
    with monitor.stage("Finishing the model"):
        model = uncalibrated(task, progress)
        found = [scored(task, _params_of_fold(fold, mlps, task, progress, model), model, fold) for fold in folds]
        model, held_out, logits = calibrated_on(found, model, task)
        model = with_training_usage(model, task, progress.best)
        if task.learns_validation_rows:
            params = _with_class_mlp(task, model.params, mlps.trained(validation=True), model)
            provenance = dataclasses.replace(model.provenance, validated=model.params["leaning"])
            model = dataclasses.replace(model, params=params, provenance=provenance)
    if setup.config.encoder.kind == "light":
        model = student_of(model, setup.train, setup.student_only, setup.validation, progress=monitor.verbose)
        logits = predictor_of(model).logits(setup.validation.texts)
    lap("finishing")
    return Fitted(model, progress, logits, task, held_out)


def fit_labelled(
    config: Config,
    texts: Sequence[str],
    labels: Labels,
    *,
    verbose: bool,
    class_weight: Any = None,
    weights: np.ndarray | None = None,
    extensions: Extensions = BUILT_IN,
    earlier: Model | None = None,
    hints: Hints = NO_HINTS,
    rating: bool = False,
    notices: bool = True,
) -> Fitted:
    """Check and split rows as the user gave them, and then `fit`. With an `earlier` model, this is an update."""
    targets, classes, numbers = numbered_labels(config, labels, hints, earlier, rating=rating)
    if (described(hints.descriptions, classes) or len(hints.unlabelled)) and config.model.score != "nearest":
        raise ProtoLensError("Descriptions and unlabelled rows need the default recipe.")
    split = None if earlier is None else earlier.provenance.split
    train, validation = split_rows(config, Examples(texts, numbers, weights), classes, extensions, split)
    if earlier is None:
        config, pretrained, chosen = open_encoder(config, max(train.texts, hints.unlabelled, key=len), extensions)
    else:
        pretrained, chosen = pretrained_of(earlier), []
    setup = prepare(
        config, pretrained, train, validation, classes, targets,
        extensions=extensions, class_weight=class_weight, earlier=earlier, hints=hints,
    )  # fmt: skip
    notify((chosen + setup.notices) * notices)
    if verbose:
        kinds = "with ratings" if isinstance(targets, Rating) else f"in {len(classes)} classes"
        print(f"{len(texts):,} texts {kinds}.", file=sys.stderr)
    fitted = fit(setup, Monitor(verbose=verbose))
    notify((shortcut_notices(fitted.model) + result_notices(validation_metrics(fitted.model))) * notices)
    return fitted
