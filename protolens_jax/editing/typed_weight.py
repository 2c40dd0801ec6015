"""Choose the weight of a typed phrase."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from protolens_jax.inference.predictors import predictor_of
from protolens_jax.runtime.heads import LinearHead
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.targets import Rating
from protolens_jax.training.calibration import (
    with_fixed_weights,
)
from protolens_jax.training.head_task import Scored

_MULTIPLES = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0)
"""The multiples of the usual weight to try. A phrase that the model misreads needs one of the larger."""
_SURE = 0.8
"""A typed phrase on its own must get this probability, at which a prediction needs no review."""


def with_typed_weight(model: Model, texts: Sequence[str], train: Scored) -> Model:
    """Fix the last prototype's weight at the least that lets it decide what is like it.

    That is the phrase on its own, and those of the training `texts` that hold it and have its class. A regression would
    give it little weight, since the rows that need it are few or none.
    """
    if not isinstance(model.head, LinearHead):
        return model
    multiples = _MULTIPLES[:3] if isinstance(model.targets, Rating) else _MULTIPLES  # No phrase decides a rating.
    targets = model.targets
    *others, prototype = model.prototypes
    weights = np.ptp(model.linear_layer.kernel[:-1], axis=1)
    usual = float(np.quantile(weights, 0.75)) or 1.0
    alone = predictor_of(model).scores([prototype.phrase])
    has_its_class = targets.indicators(train.labels, len(model.classes))[:, prototype.owner]
    holding = has_its_class & [prototype.phrase.casefold() in text.casefold() for text in texts]
    for multiple in multiples:
        prototypes = (*others, dataclasses.replace(prototype, fixed_weight=round(multiple * usual, 3)))
        head = with_fixed_weights(model.head, prototypes)
        predicted = targets.indicators(targets.decide(head.logits(train.scores[holding])), len(model.classes))
        sure = targets.probabilities(head.logits(alone))[0, prototype.owner] >= _SURE
        if sure and predicted[:, prototype.owner].all():
            break
    return dataclasses.replace(model, prototypes=prototypes).with_head(head)
