"""From labelled texts to a finished model. `train.py`, `protolens train` and the estimator all call this."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.labels import Labels, find_classes, weigh_classes
from protolens_jax.data.splits import Examples, training_split
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import BaseEncoder
from protolens_jax.encoders.kinds import kind_of
from protolens_jax.encoders.language import with_chosen_encoder
from protolens_jax.encoders.lexicon import with_lexicon
from protolens_jax.extensions import BUILT_IN, Extensions
from protolens_jax.scoring import score
from protolens_jax.targets.base import Targets
from protolens_jax.targets.one_label import ONE_LABEL
from protolens_jax.targets.several_labels import targets_for
from protolens_jax.text.personal import Masker
from protolens_jax.trained import TrainedModel
from protolens_jax.training.candidates import masker_of
from protolens_jax.training.carry_over import carry_over, start_from, with_rehearsal
from protolens_jax.training.estimate import estimate
from protolens_jax.training.finish import finish
from protolens_jax.training.loop import Loop
from protolens_jax.training.monitor import Monitor
from protolens_jax.training.notices import check_targets, data_notices, give, leak_notices, result_notices
from protolens_jax.training.own_parts import check_head, check_network
from protolens_jax.training.progress import Progress
from protolens_jax.training.sizing import sized
from protolens_jax.training.start import first_phrases, start
from protolens_jax.training.task import Task, read_rows


class Fitted(NamedTuple):
    """A model, how it got there, and the means to score more rows as it was trained: cached and on all devices."""

    model: TrainedModel
    progress: Progress
    validation_logits: np.ndarray
    task: Task
    masker: Masker

    def validation_metrics(self) -> dict[str, Any]:
        return self.model.measure(self.validation_logits, self.task.validation)

    def logits(self, examples: Examples) -> np.ndarray:
        task = self.task
        scorer = task.scorer(self.progress.best | self.model.params, self.model.head)
        return score(scorer, [read_rows(task.encoder, examples.texts, task.devices)], len(examples), ["logits"])[
            "logits"
        ]


def fit(
    config: Config,
    train: Examples,
    validation: Examples,
    *,
    classes: np.ndarray,
    class_weights: np.ndarray,
    encoder: BaseEncoder,
    monitor: Monitor,
    extensions: Extensions = BUILT_IN,
    targets: Targets = ONE_LABEL,
    earlier: TrainedModel | None = None,
) -> Fitted:
    """Train, from nothing or from an `earlier` model, or go on from where `monitor` says that an attempt stopped."""
    devices, lap = Devices(everywhere=config.distributed.enabled), monitor.stopwatch.lap
    masker = masker_of(train)
    phrases, n_prototypes = first_phrases(train, encoder, config, masker)
    carried = None if earlier is None else carry_over(earlier, phrases, n_prototypes, classes, config)
    n_prototypes = n_prototypes if carried is None else len(carried.owners)
    network = extensions.build_network(config.model, n_prototypes, len(classes), encoder, targets)
    if extensions.network or extensions.similarity:
        check_network(network)
    if extensions.head:
        check_head(extensions.head, network, targets)
    encoder = with_lexicon(encoder, config, train, len(classes))
    train_rows = read_rows(encoder.for_training_texts(), train.texts, devices)
    validation_rows = read_rows(encoder, validation.texts, devices)
    task = Task(
        config, encoder, network, devices, class_weights, train, train_rows, validation, validation_rows,
        extensions, targets, monitor.verbose,
    )  # fmt: skip
    lap("encoding")
    with monitor.stage("Choosing prototypes"):
        progress = monitor.restore() or (start(task, phrases) if carried is None else start_from(task, carried))
    lap("starting")
    Loop(task, progress, monitor).run()
    lap("epochs")
    with monitor.stage("Finishing the model"):
        model, validation_logits = finish(task, progress, classes, earlier)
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
    earlier: TrainedModel | None = None,
    notices: bool = True,
) -> Fitted:
    """`fit` without a work folder, from labels as the user gave them."""
    targets = targets_for(labels) if earlier is None else earlier.targets.untuned()
    known, split = ([], None) if earlier is None else (earlier.classes.tolist(), earlier.provenance.split)
    classes, numbers = find_classes(labels, known, in_order=targets.as_matrix, separator=config.data.label_separator)
    check_targets(config, targets)
    train, validation = training_split(Examples(texts, numbers, weights), config.data, config.train.seed, earlier=split)
    if extensions.encoder is None:
        config, chosen = with_chosen_encoder(config, train.texts)
        give(chosen)
    kind = kind_of(config, extensions.encoder, progress=verbose)
    if earlier is not None:
        kind.go_on_from(earlier.encoder.unwrapped())
    config = sized(config, train, kind)
    if notices:
        give(data_notices(train, validation, classes, known=earlier is not None) + kind.notices(train.texts))
    config, fallbacks = kind.settled(config, train.texts)
    give(fallbacks)
    if earlier is not None:
        give(leak_notices(split, validation))
        train = with_rehearsal(train, earlier, classes)
    class_weights = weigh_classes(
        config.train.class_weight if class_weight is None else class_weight, train.labels, classes
    )
    if verbose:
        cost = estimate(config, kind, train.texts, len(validation))
        print(f"{len(texts):,} texts in {len(classes)} classes. {cost}", file=sys.stderr)
    fitted = fit(
        config, train, validation,
        classes=classes, class_weights=class_weights, encoder=kind.build(config, train.texts),
        monitor=Monitor(verbose=verbose), extensions=extensions, targets=targets, earlier=earlier,
    )  # fmt: skip
    if notices:
        give(result_notices(fitted.validation_metrics()))
    return fitted
