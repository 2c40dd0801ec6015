"""Where a run stands: all that a checkpoint must hold for it to go on exactly."""

import dataclasses
from typing import Any

import numpy as np

from protolens_jax.runtime.tensors import Params
from protolens_jax.training.candidates import Candidates


@dataclasses.dataclass
class Progress:
    """All that a checkpoint holds, as arrays on the host. `params` and `best` lack a frozen encoder's weights."""

    candidates: Candidates
    owners: np.ndarray
    """The class of each prototype."""
    chosen: np.ndarray
    """The candidate that each prototype is pulled to."""
    params: Params
    best: Params
    opt_state: list[np.ndarray] | None = None
    step: int = 0
    epoch: int = 0
    batch: int = 0
    """Batches done in this epoch. Their order and all dropout follow from the seed, `epoch` and `step`."""
    best_epoch: int = 0
    sums: dict[str, float] = dataclasses.field(default_factory=dict)
    """The terms of the loss, added up over this epoch's texts."""
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    shortcuts: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    """For `Provenance.shortcuts`."""
