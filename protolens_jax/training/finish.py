"""The last stage: from the best epoch to a finished model, with its head and its prototypes' cards."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from protolens_jax.heads.base import Head, Linear, Scored
from protolens_jax.heads.calibration import calibrated
from protolens_jax.heads.linear import CompetingHead, LinearHead
from protolens_jax.model.network import Params
from protolens_jax.provenance import Provenance
from protolens_jax.trained import Card, TrainedModel
from protolens_jax.training.anchors import describe
from protolens_jax.training.carry_over import carried_cards
from protolens_jax.training.progress import Progress
from protolens_jax.training.recalibrate import readings_of, recalibrated
from protolens_jax.training.task import Task
from protolens_jax.training.usage import USAGE_OUTPUTS, with_usage

HEAD_SAMPLE = 50_000


def _final_head(task: Task, params: Params, owners: np.ndarray, validation: Scored) -> Head:
    head_type, trained = task.extensions.head_type(task.config.model), Linear.of(params)
    if (
        head_type is CompetingHead
    ):  # Weights that are refitted on the rows that the adapter has learned come out too sure.
        return CompetingHead(trained)
    train = task.scored_sample(params, HEAD_SAMPLE)
    if (
        head_type is LinearHead and not task.config.align.snap
    ):  # The prototypes are those that the head was trained with.
        return LinearHead.recentred(trained, train.scores)
    return head_type.fit(task.head_task(train, validation, owners, trained))


def with_fixed_weights(head: Head, cards: Sequence[Card]) -> Head:
    """`head` with the weights that the user set. The logits of a text that matches nothing stay as they are."""
    fixed = [(place, card) for place, card in enumerate(cards) if card.fixed_weight is not None]
    if not fixed or not isinstance(head, LinearHead):
        return head
    kernel, (before, bias, mean_score) = head.layer.kernel.copy(), head.layer
    for place, card in fixed:
        kernel[place] = 0.0
        kernel[place, card.owner] = card.fixed_weight
    return type(head)(Linear(kernel, bias + mean_score @ (kernel - before), mean_score))


def with_calibrated_head(model: TrainedModel, head: Head, held_out: Scored) -> TrainedModel:
    """`model` under `head`, with its probabilities calibrated and its thresholds set on these rows."""
    head = calibrated(head, held_out, model.targets, functools.partial(with_fixed_weights, cards=model.cards))
    targets = model.targets.tuned(head.logits(held_out.scores), held_out.labels)
    return dataclasses.replace(model.with_head(head), targets=targets)


def finish(
    task: Task, progress: Progress, classes: np.ndarray, earlier: TrainedModel | None
) -> tuple[TrainedModel, np.ndarray]:
    """The model of the best epoch, whose prototypes are final, and its logits for the validation rows."""
    params, candidates = progress.best, progress.candidates
    outputs = task.outputs(params, task.validation_rows, ["scores", "closeness"])
    outputs["offsets"] = np.fromiter(task.encoder.offsets(task.validation.texts), object)
    validation = Scored.of(outputs["scores"], task.validation, task.class_weights)
    head = _final_head(task, params, progress.owners, validation)
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    cards, provenance, next_id = describe(params["prototypes"], vectors, candidates, progress.owners), Provenance(), 0
    if earlier is not None:
        cards, provenance, next_id = carried_cards(cards, earlier), earlier.provenance, earlier.next_id
    model = TrainedModel(
        task.config, task.encoder.trained(params.get("encoder")),
        {name: value for name, value in params.items() if name != "encoder"},
        head, classes, task.class_weights, cards, max(next_id, cards[-1].id + 1), task.extensions, task.targets,
        provenance.after_training(task.train, task.validation, classes),
    )  # fmt: skip
    model = with_calibrated_head(model, head, validation)
    model = recalibrated(model, readings_of(model, task.validation.texts, task.validation.labels, outputs))
    used = task.outputs(params | model.params, task.sample(HEAD_SAMPLE)[0], USAGE_OUTPUTS)
    return with_usage(model, used), model.head.logits(validation.scores)
