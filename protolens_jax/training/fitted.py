"""The result of training."""

from typing import NamedTuple

import numpy as np

from protolens_jax.data.splits import Examples
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.runtime.model import Model
from protolens_jax.training.progress import Progress
from protolens_jax.training.task import Task


class Fitted(NamedTuple):
    """A trained model, with what its report needs.

    `validation_logits` are for the `held_out` rows, from before it had learned them.
    """

    model: Model
    progress: Progress
    validation_logits: np.ndarray
    task: Task
    held_out: Examples

    def logits(self, examples: Examples) -> np.ndarray:
        """Score rows as the saved model does. Each process takes its share of them."""
        devices = self.task.devices
        shares = np.array_split(np.arange(len(examples)), devices.processes)
        own = predictor_of(self.model).logits(examples.take(shares[devices.rank]).texts)
        padded = np.pad(own, [(0, len(shares[0]) - len(own)), (0, 0)])
        devices.wait_for_all()
        gathered = devices.gather(padded)
        return np.concatenate([part[: len(share)] for part, share in zip(gathered, shares, strict=True)])
