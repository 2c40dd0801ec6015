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

_MULTIPLES = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0)
"""Of the usual weight. A phrase that the model misreads matches itself only faintly, and needs one of the larger."""
_SURE = 0.8


def with_typed_weight(model: Model, texts: Sequence[str], train: Scored) -> Model:
    """`model` with its last prototype's weight fixed at the least that lets it decide what is like it.

    That is the phrase on its own, and those of the training `texts` that hold it and have its class.
    """
    if not isinstance(model.head, LinearHead):
        return model
    multiples = _MULTIPLES[:3] if isinstance(model.targets, Rating) else _MULTIPLES  # No phrase decides a rating.
    (*others, prototype), targets = model.prototypes, model.targets
    phrase, weights = prototype.phrase, np.ptp(model.summary.kernel[:-1], axis=1)
    usual, alone = float(np.quantile(weights, 0.75)) or 1.0, predictor_of(model).scores([phrase])
    own = targets.indicators(train.labels, len(model.classes))[:, prototype.owner]
    holding = own & [phrase.casefold() in text.casefold() for text in texts]
    for multiple in multiples:
        prototypes = (*others, dataclasses.replace(prototype, fixed_weight=round(multiple * usual, 3)))
        head = with_fixed_weights(model.head, prototypes)
        predicted = targets.indicators(targets.decide(head.logits(train.scores[holding])), len(model.classes))
        sure = targets.probabilities(head.logits(alone))[0, prototype.owner] >= _SURE
        if sure and predicted[:, prototype.owner].all():
            break
    return dataclasses.replace(model, prototypes=prototypes).with_head(head)
