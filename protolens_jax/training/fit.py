"""From labelled texts to a finished model. `train.py`, `protolens train` and the estimator all call this."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.labels import Labels, find_classes, targets_for
from protolens_jax.data.splits import Examples, training_split
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import Encoder, pretrained_of
from protolens_jax.encoders.rows import joined_rows
from protolens_jax.evaluate.metrics import metrics_of
from protolens_jax.extensions import BUILT_IN, Extensions
from protolens_jax.predicting import predictor_of
from protolens_jax.runtime.errors import give
from protolens_jax.runtime.heads import CompetingHead
from protolens_jax.runtime.model import Model
from protolens_jax.text.personal import Masker
from protolens_jax.training.candidates import masker_of
from protolens_jax.training.finish import finish, with_later_leaning
from protolens_jax.training.leaning import settles_early, trained_leaning
from protolens_jax.training.loop import Loop
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.neutral import neutral_embeddings
from protolens_jax.training.notices import result_notices, shortcut_notices
from protolens_jax.training.own_parts import check_head, check_network
from protolens_jax.training.paper_start import paper_start
from protolens_jax.training.progress import Progress
from protolens_jax.training.sample import sample_of
from protolens_jax.training.setup import Setup, open_encoder, prepare
from protolens_jax.training.sizing import prototype_count
from protolens_jax.training.speed_up import student_of
from protolens_jax.training.start import start
from protolens_jax.training.task import Task, read_rows
from protolens_jax.training.tuning import with_tuned_layers

_PLENTY_OF_ROWS = 50_000


class Fitted(NamedTuple):
    """A model, how it got there, and the means to score more rows as it was trained: cached and on all devices."""

    model: Model
    progress: Progress
    validation_logits: np.ndarray
    task: Task
    masker: Masker

    def validation_metrics(self) -> dict[str, Any]:
        return metrics_of(self.model, self.validation_logits, self.task.validation)

    def logits(self, examples: Examples) -> np.ndarray:
        task, model = self.task, self.model
        if model.student is not None:
            return predictor_of(model).logits(examples.texts)
        rows = read_rows(task.encoder, examples.texts, task.devices)
        return model.head.logits(task.scorer(self.progress.best | model.params).scores(rows))


def task_of(setup: Setup, encoder: Encoder, n_prototypes: int, *, verbose: bool) -> Task:
    """This reads the texts, which is most of the work."""
    config, extensions, devices = setup.config, setup.extensions, Devices(everywhere=setup.config.distributed.enabled)
    network = extensions.build_network(config.model, n_prototypes, len(setup.classes), encoder, setup.targets)
    if extensions.network or extensions.similarity:
        check_network(network)
    if extensions.head:
        check_head(extensions.head, network, setup.targets)
    train_rows, validation_rows = (read_rows(encoder, part.texts, devices) for part in (setup.train, setup.validation))
    return Task(
        config, encoder, network, devices, setup.class_weights, setup.train, train_rows, setup.validation,
        validation_rows, extensions, setup.targets, verbose,
    )  # fmt: skip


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
    leaning = trained_leaning(task, sample, model.params, neutral_embeddings(task))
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
    return Fitted(model, progress, validation_logits, task, masker)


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
    notices: bool = True,
) -> Fitted:
    """`fit` without a work folder, from labels as the user gave them."""
    targets = targets_for(labels) if earlier is None else earlier.targets.untuned()
    known, split = ([], None) if earlier is None else (earlier.classes.tolist(), earlier.provenance.split)
    classes, numbers = find_classes(labels, known, in_order=targets.as_matrix, separator=config.data.label_separator)
    train, validation = training_split(Examples(texts, numbers, weights), config.data, config.train.seed, earlier=split)
    config, pretrained, chosen = (
        open_encoder(config, train.texts, extensions) if earlier is None else (config, pretrained_of(earlier), [])
    )
    setup = prepare(
        config, pretrained, train, validation, classes, targets,
        extensions=extensions, class_weight=class_weight, earlier=earlier,
    )  # fmt: skip
    give((chosen + setup.notices) * notices)
    if verbose:
        print(f"{len(texts):,} texts in {len(classes)} classes. {setup.estimate()}", file=sys.stderr)
    fitted = fit(setup, Monitor(verbose=verbose))
    give((shortcut_notices(fitted.model) + result_notices(fitted.validation_metrics())) * notices)
    return fitted
