"""What a model made of its held-out rows, as it would read them now."""

import numpy as np

from protolens_jax.runtime.model import Model
from protolens_jax.runtime.provenance import ValidationOutputs
from protolens_jax.runtime.student import student_uncertainty


def is_passed_on(model: Model, outputs: ValidationOutputs) -> np.ndarray:
    """Whether the model's own encoder reads each row, and not a student in front of it."""
    if model.student is None or model.encoder is None:
        return np.ones(len(outputs.keys), bool)
    doubts = student_uncertainty(model.targets, model.head.logits(outputs.scores[1]), outputs.lengths)
    return model.student.passes_on(doubts, outputs.unknown)


def as_read(model: Model, outputs: ValidationOutputs) -> tuple[np.ndarray, np.ndarray]:
    """An index into the `outputs` that takes each row from the encoder that reads it."""
    return np.where(is_passed_on(model, outputs), 0, 1), np.arange(len(outputs.keys))


def held_out_scores(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Give the prototypes' scores for the held-out rows that have a real label, and those labels."""
    outputs = model.provenance.validation_outputs
    if outputs is None or outputs.drawn or model.provenance.scores is None:
        return np.empty((0, len(model.prototypes))), np.empty(0, np.intp)
    return outputs.scores[as_read(model, outputs)][: len(outputs.labels)], outputs.labels
