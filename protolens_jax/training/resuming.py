"""A training loop that goes on, after a stop, as if there had been none."""

import collections
import hashlib
import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from protolens_jax.data.files import atomically
from protolens_jax.data.modes import private_folder
from protolens_jax.runtime.tensors import read_tensors, tensor_bytes

_SECONDS_BETWEEN_SAVES = 60
_LOSSES_SHOWN = 25
"""The progress bar shows the mean loss of this many steps."""


def file_for(folder: Path, name: str, *inputs: object) -> Path:
    """Name a file by all that it is made from, so that a run on other sentences never resumes from it."""
    digest = hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]
    return private_folder(folder) / name.format(digest)


def save_arrays(arrays: dict[str, Any], path: Path) -> None:
    with atomically(path) as draft:
        draft.write_bytes(tensor_bytes(arrays))


def train_resumably(
    step: Callable[[Any, Any], Any],
    state: Any,
    batches: Iterable[Any],
    steps: int,
    checkpoint: Path,
    *,
    progress: bool = True,
) -> Any:
    """Apply `step` to the state and each of the first `steps` batches, starting from the `checkpoint` if it exists.

    `step` gives the new state and its loss. The batches must be the same in every run.
    """
    done = 0
    if checkpoint.exists():
        saved = read_tensors(checkpoint.read_bytes())
        done = int(saved["done"])
        leaves = [saved["state"][str(number)] for number in range(len(saved["state"]))]
        state = jax.tree.unflatten(jax.tree.structure(state), leaves)

    last_save = time.monotonic()
    left = itertools.islice(batches, done, steps)
    title = f"Training the {checkpoint.parent.name}"
    bar = tqdm(left, title, steps, initial=done, unit="step", mininterval=10, disable=not progress)
    losses = collections.deque[float](maxlen=_LOSSES_SHOWN)
    for batch in bar:
        state, loss = step(state, batch)
        losses.append(float(loss))
        bar.set_postfix(loss=f"{np.mean(losses):.3f}", refresh=False)
        done += 1
        if done == steps or time.monotonic() - last_save >= _SECONDS_BETWEEN_SAVES:
            numbered = {str(number): np.asarray(leaf) for number, leaf in enumerate(jax.tree.leaves(state))}
            save_arrays({"done": np.array(done), "state": numbered}, checkpoint)
            last_save = time.monotonic()
    return state
