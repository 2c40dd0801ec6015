"""The weight of a typed phrase. A regression would give it little, since the rows that need it are few or none."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from protolens_jax.heads.task import Scored
from protolens_jax.predicting import predictor_of
from protolens_jax.runtime.heads import LinearHead
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.training.finish import with_fixed_weights

_MULTIPLES = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0)
_SURE = 0.95
_MORE_MISTAKES = 0.002


def with_typed_weight(model: Model, texts: Sequence[str], train: Scored, held_out: Scored) -> Model:
    """`model` with its last prototype's weight fixed, as high as the other rows allow.

    It is at least enough to decide the phrase on its own, and those of the training `texts` that hold it and have its
    class. Beyond that it rises for as long as it costs under one mistake in five hundred rows.
    """
    if not isinstance(model.head, LinearHead):
        return model
    multiples = _MULTIPLES[:2] if isinstance(model.targets, Rating) else _MULTIPLES  # No phrase decides a rating.
    (*others, prototype), targets = model.prototypes, model.targets
    phrase, weights = prototype.phrase, np.ptp(model.summary.kernel[:-1], axis=1)
    usual, alone = float(np.quantile(weights, 0.75)) or 1.0, predictor_of(model).scores([phrase])
    own = targets.indicators(train.labels, len(model.classes))[:, prototype.owner]
    holding = own & [phrase.casefold() in text.casefold() for text in texts]
    scores, labels = (np.concatenate(parts) for parts in zip(train[:2], held_out[:2], strict=True))
    options = []
    for multiple in multiples:
        prototypes = (*others, dataclasses.replace(prototype, fixed_weight=round(multiple * usual, 3)))
        head = with_fixed_weights(model.head, prototypes)
        predicted = targets.indicators(targets.decide(head.logits(train.scores[holding])), len(model.classes))
        decides = (
            targets.probabilities(head.logits(alone))[0, prototype.owner] >= _SURE
            and predicted[:, prototype.owner].all()
        )
        options.append((prototypes, head, decides, 1 - targets.correct(head.logits(scores), labels).mean()))
    least = next((at for at, option in enumerate(options) if option[2]), len(options) - 1)
    most = max(at for at, option in enumerate(options) if option[3] <= options[0][3] + _MORE_MISTAKES)
    prototypes, head, *_ = options[max(least, most)]
    return dataclasses.replace(model, prototypes=prototypes).with_head(head)
