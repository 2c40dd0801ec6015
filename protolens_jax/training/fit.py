"""From labelled texts to a finished model. `train.py`, `protolens train` and the estimator all call this."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.splits import Examples, stratified_sample, training_split
from protolens_jax.data.values import find_classes, weigh_classes
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.choose import cached_transformer, training_encoder
from protolens_jax.encoders.lexicon import MAX_TEXTS, LexicalEncoder, count_terms, for_training_texts, takes_lexicon
from protolens_jax.metrics import measure
from protolens_jax.model.network import Network, Params
from protolens_jax.trained import TrainedModel
from protolens_jax.training.anchors import describe
from protolens_jax.training.estimate import estimate
from protolens_jax.training.head import Scored, logits_of, recentre, refit_head
from protolens_jax.training.loop import Loop
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.progress import Progress
from protolens_jax.training.sizing import sized
from protolens_jax.training.start import first_phrases, start
from protolens_jax.training.step import ExtraLoss
from protolens_jax.training.task import Task, read_rows
from protolens_jax.training.tree import fit_tree
from protolens_jax.training.usage import USAGE_OUTPUTS, with_usage

HEAD_SAMPLE = 50_000


class Fitted(NamedTuple):
    """A model, how it got there, and the means to score more rows as it was trained: cached and on all devices."""

    model: TrainedModel
    progress: Progress
    validation_logits: np.ndarray
    task: Task
    params: Params

    def validation_metrics(self) -> dict[str, Any]:
        return measure(self.validation_logits, self.task.validation.labels, self.model.classes)

    def logits(self, examples: Examples) -> np.ndarray:
        return self.task.output(self.params, read_rows(self.task.encoder, examples.texts, self.task.devices), "logits")


def _final_head(task: Task, params: Params, owners: np.ndarray, validation: Scored) -> Params:
    shape = task.config.model
    if shape.competes:  # Weights that are refitted on the rows that the adapter has learned come out too sure.
        return {}
    train = task.scored_sample(params, HEAD_SAMPLE)
    if shape.head == "tree":
        return fit_tree(train, validation, task.class_weights, task.signs(owners), depth=shape.tree_depth)
    if task.config.align.snap:
        return refit_head(train, validation, task.class_weights, owners, shape, params)
    return recentre(params, train.scores)


def _finish(task: Task, progress: Progress, fixed: Params, classes: np.ndarray) -> Fitted:
    """Take the best epoch, whose prototypes are final, and settle its head."""
    params = progress.best | fixed
    validation = Scored(task.output(params, task.validation_rows, "scores"), task.validation.labels)
    params |= _final_head(task, params, progress.owners, validation)

    candidates = progress.candidates
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    cards = describe(params["prototypes"], vectors, candidates, progress.owners)
    cards = with_usage(cards, params, task.outputs(params, task.sample(HEAD_SAMPLE)[0], USAGE_OUTPUTS))
    encoder = task.encoder.trained(progress.best.get("encoder"))
    rest = {name: value for name, value in params.items() if name != "encoder"}
    model = TrainedModel(task.config, encoder, rest, classes, task.class_weights, cards, len(cards))
    return Fitted(model, progress, logits_of(params, validation.scores), task, params)


def fit(
    config: Config,
    train: Examples,
    validation: Examples,
    *,
    classes: np.ndarray,
    class_weights: np.ndarray,
    encoder: Encoder,
    monitor: Monitor,
    extra_loss: ExtraLoss | None = None,
) -> Fitted:
    """Train, or go on from where `monitor` says that an earlier attempt stopped."""
    devices = Devices(everywhere=config.distributed.enabled)
    phrases, n_prototypes = first_phrases(train, encoder, config)
    shape = dataclasses.replace(config.model, n_prototypes=n_prototypes)
    network = Network(shape, len(classes), encoder.dim, encoder.module)
    if takes_lexicon(config):
        counted = stratified_sample(train, MAX_TEXTS, config.train.seed)
        encoder = LexicalEncoder(encoder, count_terms(encoder, counted.texts, counted.labels, len(classes)))
    train_rows = read_rows(for_training_texts(encoder), train.texts, devices)
    validation_rows = read_rows(encoder, validation.texts, devices)
    task = Task(config, encoder, network, devices, class_weights, train, train_rows, validation, validation_rows)
    frozen = encoder.module is not None and config.encoder.kind != "light" and not config.encoder.fine_tune
    fixed = {"encoder": encoder.params} if frozen else {}
    progress = monitor.restore() or start(task, phrases, fixed)
    Loop(task, progress, fixed, monitor, extra_loss).run()
    return _finish(task, progress, fixed, classes)


def fit_labelled(
    config: Config,
    texts: Sequence[str],
    labels: Sequence[Any],
    *,
    verbose: bool,
    class_weight: Any = None,
    encoder: Encoder | None = None,
    extra_loss: ExtraLoss | None = None,
) -> Fitted:
    """`fit` without a work folder, from labels as the user gave them."""
    classes, numbers = find_classes(labels)
    train, validation = training_split(Examples(texts, numbers), config.data, config.train.seed)
    config = sized(config, train)
    weights = weigh_classes(config.train.class_weight if class_weight is None else class_weight, train.labels, classes)
    if encoder is None:
        transformer = cached_transformer(config, progress=verbose)
        if verbose:
            cost = estimate(config, transformer, train.texts, len(validation))
            print(f"{len(texts):,} texts in {len(classes)} classes. {cost}", file=sys.stderr)
        encoder = training_encoder(config, transformer, train.texts)
    return fit(
        config, train, validation,
        classes=classes, class_weights=weights, encoder=encoder, monitor=Monitor(verbose=verbose),
        extra_loss=extra_loss,
    )  # fmt: skip
