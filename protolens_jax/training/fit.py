"""From labelled texts to a finished model. `train.py`, `protolens train` and the estimator all call this."""

import dataclasses
import itertools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.hints import NO_HINTS, Hints, described
from protolens_jax.data.labels import Labels, find_classes, targets_for
from protolens_jax.data.masking import Masker
from protolens_jax.data.ratings import as_ratings, scale_of
from protolens_jax.data.splits import Examples, Origin, training_split
from protolens_jax.encoders.base import pretrained_of
from protolens_jax.encoders.rows import joined_rows
from protolens_jax.evaluate.metrics import metrics_of
from protolens_jax.extensions import BUILT_IN, Extensions
from protolens_jax.predicting import predictor_of
from protolens_jax.runtime.errors import ProtoLensError, give
from protolens_jax.runtime.heads import CompetingHead
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating, Targets
from protolens_jax.text.copies import text_keys
from protolens_jax.training.candidates import masker_of
from protolens_jax.training.few_rows import calibrated_out_of_fold, cross_validated, few_rows, first_model, has_few_rows
from protolens_jax.training.finish import finish, with_later_leaning, with_use_and_themes
from protolens_jax.training.guessing import with_guessed_rows
from protolens_jax.training.leaning import settles_early, trained_leaning
from protolens_jax.training.loop import Loop
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.notices import result_notices, shortcut_notices
from protolens_jax.training.paper_start import paper_start
from protolens_jax.training.progress import Progress
from protolens_jax.training.sample import sample_of
from protolens_jax.training.setup import Setup, open_encoder, prepare, task_of, with_names
from protolens_jax.training.sizing import prototype_count
from protolens_jax.training.speed_up import student_of
from protolens_jax.training.start import start
from protolens_jax.training.task import Task, read_rows
from protolens_jax.training.tuning import with_tuned_layers

_PLENTY_OF_ROWS, _FEWEST_TO_JUDGE = 50_000, 4


class Fitted(NamedTuple):
    """A model, how it got there, and the means to score more rows as it was trained: cached and on all devices.

    `validation_logits` are for the `held_out` rows, from before it had learned them.
    """

    model: Model
    progress: Progress
    validation_logits: np.ndarray
    task: Task
    masker: Masker
    held_out: Examples

    def validation_metrics(self) -> dict[str, Any]:
        if not len(self.held_out):
            return {"rows": 0, "accuracy": None, "unmeasured": True}
        return metrics_of(self.model, self.validation_logits, self.held_out) | (self.model.provenance.scores or {})

    def logits(self, examples: Examples) -> np.ndarray:
        task, model = self.task, self.model
        if model.student is not None:
            return predictor_of(model).logits(examples.texts)
        rows = read_rows(task.encoder, examples.texts, task.devices)
        return model.head.logits(task.scorer(self.progress.best | model.params).scores(rows))


def restored(monitor: Monitor, masker: Masker) -> Progress | None:
    """Checkpoints from before work folder format 4 hold personal details."""
    if (progress := monitor.restore()) is not None and not progress.masked:
        phrases = list(map(masker.masked, progress.candidates.phrases))
        progress.candidates, progress.masked = dataclasses.replace(progress.candidates, phrases=phrases), True
    return progress


def _gains_from_held_out_rows(task: Task, model: Model) -> bool:
    """A tenth more is worth a pass where rows are few, and where nothing but the leaning must follow them."""
    plain = (
        isinstance(model.head, CompetingHead) and task.encoder.module is None and task.config.encoder.kind != "light"
    )
    return plain and "leaning" in model.params and len(task.train) <= _PLENTY_OF_ROWS


def _with_held_out_rows(task: Task, model: Model, loop: Loop) -> Model:
    if not settles_early(len(model.classes), task.targets):
        return with_later_leaning(model, task, loop.with_held_out_rows())
    rows, examples = joined_rows(task.train_rows, task.validation_rows), task.train.then(task.validation)
    sample = sample_of(dataclasses.replace(task, train=examples, train_rows=rows))
    leaning = trained_leaning(task, sample, model.params)
    return with_later_leaning(model, task, task.devices.of_the_first(leaning))


def fit(setup: Setup, monitor: Monitor) -> Fitted:
    """Train, from nothing or from an earlier model, or go on from where `monitor` says that an attempt stopped."""
    setup, lap = with_tuned_layers(setup, progress=monitor.verbose), monitor.stopwatch.lap
    config, masker, encoder = setup.config, masker_of(setup.train), setup.encoder(progress=monitor.verbose)
    task = task_of(setup, encoder, prototype_count(config, setup.train, encoder), verbose=monitor.verbose)
    lap("encoding")
    with monitor.stage("Choosing prototypes"):
        progress = restored(monitor, masker) or (start if task.network.tied else paper_start)(task, setup, masker)
    lap("starting")
    task = task.with_prototypes(len(progress.owners))
    (loop := Loop(task, progress, monitor)).run()
    lap("epochs")
    with monitor.stage("Finishing the model"):
        model, validation_logits = finish(task, progress, setup)
        if _gains_from_held_out_rows(task, model):
            model = _with_held_out_rows(task, model, loop)
    if config.encoder.kind == "light":
        model = student_of(model, setup.train, setup.untaught, setup.validation, progress=monitor.verbose)
        validation_logits = predictor_of(model).logits(setup.validation.texts)
    lap("finishing")
    return Fitted(model, progress, validation_logits, task, masker, setup.validation)


def _clearly_better(plain: np.ndarray, helped: np.ndarray) -> bool:
    """Whether the rows that are right without some help outnumber those with it by more than a standard error."""
    return bool(plain.sum() - helped.sum() > (plain != helped).sum() ** 0.5)


def _left_out(what: str) -> None:
    give([f"{what} made the model worse on the labelled rows, so it does without them."])


def _fit_few(setup: Setup, verbose: bool) -> Fitted:
    """Names and unlabelled rows are used unless cross-validation shows that they do harm."""
    masker = Masker.of(itertools.chain(setup.train.texts, setup.unlabelled))
    rows, named = setup.train.take(np.flatnonzero(setup.train.of_origin(Origin.LABELLED))), with_names(setup)
    chosen, found = named, None
    if len(np.unique(text_keys(rows.texts))) >= _FEWEST_TO_JUDGE:
        found = cross_validated(chosen := named._replace(unlabelled=()), masker, verbose=verbose)
        if len(named.typed) > len(setup.typed):
            plain = cross_validated(setup._replace(unlabelled=()), masker, verbose=verbose)
            chosen, found = (
                (setup._replace(unlabelled=()), plain)
                if _clearly_better(plain.correct(), found.correct())
                else (chosen, found)
            )
        if len(setup.unlabelled):
            helped = cross_validated(chosen._replace(unlabelled=setup.unlabelled), masker, verbose=verbose)
            if _clearly_better(found.correct(), helped.correct()):
                _left_out("The unlabelled rows")
            else:
                chosen, found = chosen._replace(unlabelled=setup.unlabelled), helped
    task, progress, model = first_model(with_guessed_rows(chosen, progress=verbose), masker, verbose=verbose)
    if found is None:
        provenance = dataclasses.replace(model.provenance, scores=None, held_out=None, readings=None)
        model, logits = dataclasses.replace(model, provenance=provenance), np.empty((0, len(model.classes)))
    else:
        model, logits = calibrated_out_of_fold(model, found)
    held_out = rows.take(np.arange(0)) if found is None else found.rows
    return Fitted(with_use_and_themes(model, task, progress.best), progress, logits, task, masker, held_out)


def _fit_many(setup: Setup, verbose: bool) -> Fitted:
    plain = fit(setup, Monitor(verbose=verbose))
    if not len(setup.unlabelled):
        return plain
    helped = fit(with_guessed_rows(setup, progress=verbose), Monitor(verbose=verbose))
    if _clearly_better(*(setup.targets.correct(one.validation_logits, one.held_out.labels) for one in (plain, helped))):
        _left_out("The unlabelled rows")
        return plain
    return helped


def _numbered(
    config: Config, labels: Labels, hints: Hints, earlier: Model | None, *, rating: bool
) -> tuple[Targets, np.ndarray, np.ndarray]:
    """The kind of the labels, the classes, and the labels as `Examples` has them."""
    before = None if earlier is None else earlier.targets
    if rating or isinstance(before, Rating):
        if (
            hints.descriptions
            or len(hints.unlabelled)
            or config.model.score != "nearest"
            or config.model.head != "linear"
        ):
            raise ProtoLensError("Ratings take the default recipe and head, and no descriptions or unlabelled rows.")
        scale = scale_of(ratings := as_ratings(labels), before if isinstance(before, Rating) else None)
        return scale, np.array(Rating.SIDES), scale.numbered(ratings)
    targets, known = (
        (targets_for(labels), []) if earlier is None else (earlier.targets.untuned(), earlier.classes.tolist())
    )
    if not labels and hints.descriptions:
        if not len(hints.unlabelled):
            raise ProtoLensError("With no labelled rows, training needs unlabelled ones beside the descriptions.")
        known = list(hints.descriptions)
    return targets, *find_classes(labels, known, in_order=targets.as_matrix, separator=config.data.label_separator)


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
    """`fit` without a work folder, from labels as the user gave them."""
    targets, classes, numbers = _numbered(config, labels, hints, earlier, rating=rating)
    rows, seed, typed = Examples(texts, numbers, weights), config.train.seed, described(hints.descriptions, classes)
    if (typed or len(hints.unlabelled)) and config.model.score != "nearest":
        raise ProtoLensError("Descriptions and unlabelled rows need the default recipe.")
    if few := has_few_rows(config, rows, len(classes), extensions):
        train, validation = few_rows(rows, classes, config), rows.take(np.arange(0))
    else:
        train, validation = training_split(rows, config.data, seed, earlier=earlier and earlier.provenance.split)
    if earlier is None:
        config, pretrained, chosen = open_encoder(config, max(train.texts, hints.unlabelled, key=len), extensions)
    else:
        pretrained, chosen = pretrained_of(earlier), []
    setup = prepare(
        config, pretrained, train, validation, classes, targets,
        extensions=extensions, class_weight=class_weight, earlier=earlier, hints=hints,
    )  # fmt: skip
    give((chosen + setup.notices) * notices)
    if verbose:
        kinds = "with ratings" if isinstance(targets, Rating) else f"in {len(classes)} classes"
        print(f"{len(texts):,} texts {kinds}. {setup.estimate()}", file=sys.stderr)
    fitted = (_fit_few if few else _fit_many)(setup, verbose)
    give((shortcut_notices(fitted.model) + result_notices(fitted.validation_metrics())) * notices)
    return fitted
