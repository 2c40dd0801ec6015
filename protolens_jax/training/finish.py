"""The last stage: from the best epoch to a finished model, with its head and its prototypes' cards."""

import numpy as np

from protolens_jax.errors import ProtoLensError
from protolens_jax.heads.base import Head, HeadTask, Linear, Scored
from protolens_jax.heads.linear import CompetingHead, LinearHead
from protolens_jax.model.network import Params
from protolens_jax.trained import TrainedModel
from protolens_jax.training.anchors import describe
from protolens_jax.training.progress import Progress
from protolens_jax.training.task import Task
from protolens_jax.training.usage import USAGE_OUTPUTS, with_usage

HEAD_SAMPLE = 50_000


def fit_head(kind: type[Head], task: HeadTask) -> Head:
    """Training and editing both fit a head here. One whose sum would not be exact is refused."""
    head, scores = kind.fit(task), task.validation.scores[:8]
    if not isinstance(head, kind) or np.shape(head.logits(scores)) != (len(scores), len(task.class_weights)):
        raise ProtoLensError(f"{kind.__name__}.fit must return a {kind.__name__}, whose logits are [texts, classes].")
    for row, logits in zip(scores, head.logits(scores), strict=True):
        baseline, effects = head.effects(row)
        if not np.allclose(baseline + effects[row != 0].sum(axis=0), logits, rtol=1e-3, atol=1e-3):
            raise ProtoLensError(
                f"{kind.__name__} cannot be explained: a text's logits must be finite, depend on its own scores "
                "alone, and be the sum of the `effects` of those that are not zero."
            )
    return head


def _final_head(task: Task, params: Params, owners: np.ndarray, validation: Scored) -> Head:
    kind, trained = task.extensions.head_type(task.config.model), Linear.of(params)
    if kind is CompetingHead:  # Weights that are refitted on the rows that the adapter has learned come out too sure.
        return CompetingHead(trained)
    train = task.scored_sample(params, HEAD_SAMPLE)
    if kind is LinearHead and not task.config.align.snap:  # The prototypes are those that the head was trained with.
        return LinearHead.recentred(trained, train.scores)
    return fit_head(kind, task.head_task(train, validation, owners, trained))


def finish(task: Task, progress: Progress, classes: np.ndarray) -> tuple[TrainedModel, np.ndarray]:
    """The model of the best epoch, whose prototypes are final, and its logits for the validation rows."""
    params, candidates = progress.best, progress.candidates
    validation = Scored(task.output(params, task.validation_rows, "scores"), task.validation.labels)
    head = _final_head(task, params, progress.owners, validation)
    vectors = task.embed(params, task.encoder.read_phrases(candidates.phrases))
    cards = describe(params["prototypes"], vectors, candidates, progress.owners)
    model = TrainedModel(
        task.config, task.encoder.trained(params.get("encoder")),
        {name: value for name, value in params.items() if name != "encoder"},
        head, classes, task.class_weights, cards, len(cards), task.extensions, task.targets,
    ).with_head(head)  # fmt: skip
    outputs = task.outputs(params | model.params, task.sample(HEAD_SAMPLE)[0], USAGE_OUTPUTS)
    return with_usage(model, outputs), head.logits(validation.scores)
