"""The weight of a typed phrase. A regression would give it little, since the rows that need it are few or none."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from protolens_jax.heads.base import Scored
from protolens_jax.heads.linear import LinearHead
from protolens_jax.trained import TrainedModel
from protolens_jax.training.finish import with_fixed_weights

_MULTIPLES = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0)
_SURE = 0.95
_MORE_MISTAKES = 0.002


def with_typed_weight(model: TrainedModel, texts: Sequence[str], train: Scored, held_out: Scored) -> TrainedModel:
    """`model` with its last prototype's weight fixed, as high as the other rows allow.

    It is at least enough to decide the phrase on its own, and those of the training `texts` that hold it and have its
    class. Beyond that it rises for as long as it costs under one mistake in five hundred rows.
    """
    if not isinstance(model.head, LinearHead):
        return model
    (*others, card), targets = model.cards, model.targets
    phrase, weights = card.examples[0].text, np.ptp(model.summary.kernel[:-1], axis=1)
    usual, alone = float(np.quantile(weights, 0.75)) or 1.0, model.score([phrase], "scores")["scores"]
    own = targets.indicators(train.labels, len(model.classes))[:, card.owner]
    holding = own & [phrase.casefold() in text.casefold() for text in texts]
    scores, labels = (np.concatenate(parts) for parts in zip(train[:2], held_out[:2], strict=True))
    options = []
    for multiple in _MULTIPLES:
        cards = (*others, dataclasses.replace(card, fixed_weight=round(multiple * usual, 3)))
        head = with_fixed_weights(model.head, cards)
        predicted = targets.indicators(targets.decide(head.logits(train.scores[holding])), len(model.classes))
        decides = targets.probabilities(head.logits(alone))[0, card.owner] >= _SURE and predicted[:, card.owner].all()
        options.append((cards, head, decides, 1 - targets.correct(head.logits(scores), labels).mean()))
    least = next((at for at, option in enumerate(options) if option[2]), len(options) - 1)
    most = max(at for at, option in enumerate(options) if option[3] <= options[0][3] + _MORE_MISTAKES)
    cards, head, *_ = options[max(least, most)]
    return dataclasses.replace(model, cards=cards).with_head(head)
