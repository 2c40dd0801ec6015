"""The windows of the training texts, or of as many as are enough, as the encoder gives them."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import Rows
from protolens_jax.encoders.rows import some_rows
from protolens_jax.extensions import BUILT_IN
from protolens_jax.runtime.space import normalised
from protolens_jax.scoring import Scorer, flat_blocks
from protolens_jax.training.task import Task, random_params

_MOST_WINDOWS = 400_000


@dataclasses.dataclass(frozen=True)
class Sample:
    """`rows` with these `counts` of windows, whose `offsets` and unit `embeddings` lie end to end.

    `places` say where each row lies among the training rows. That of a validation row is -1.
    """

    rows: Examples
    counts: np.ndarray
    offsets: np.ndarray
    embeddings: np.ndarray
    places: np.ndarray

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The row of each window."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @functools.cached_property
    def texts(self) -> list[str]:
        return list(self.rows.texts)

    def string(self, window: int) -> str:
        start, end = self.offsets[window]
        return self.texts[self.owners[window]][start:end]


def embeddings_of(task: Task, rows: Rows) -> np.ndarray:
    """The encoder's unit vector for every window, in half precision."""
    if task.encoder.module is None:
        parts = [normalised(x.astype(np.float32)).astype(np.float16) for _, x in flat_blocks(rows)]
    else:
        config = dataclasses.replace(task.config.model, adapter=False)
        bare = BUILT_IN.build_network(config, 2, 2, task.encoder, task.targets)
        params = random_params(bare, 0) | {"encoder": task.encoder.params}
        found = Scorer(bare, task.devices.replicate(params), task.devices).embed_windows(rows)
        parts = [x.astype(np.float16) for x in found]
    return np.concatenate([np.empty((0, task.encoder.dim), np.float16), *parts])


def phrase_embeddings(task: Task, phrases: Sequence[str]) -> np.ndarray:
    return (
        embeddings_of(task, task.encoder.read_phrases(phrases))
        if phrases
        else np.empty((0, task.encoder.dim), np.float16)
    )


def sample_of(task: Task) -> Sample:
    """The training rows, or a stratified sample of them, and then the validation rows."""
    places = task.sampled_places(round(_MOST_WINDOWS / max(task.train_rows.sizes[:, 0].mean(), 1)))
    parts = (some_rows(task.train_rows, places), task.validation_rows)
    examples = task.train.take(places).then(task.validation)
    if any(rows.offsets is None for rows in parts):
        offsets = np.concatenate([np.empty((0, 2), np.intp), *task.encoder.offsets(examples.texts)])
    else:
        offsets = np.concatenate([rows.offsets for rows in parts])
    counts = np.concatenate([rows.sizes[:, 0] for rows in parts])
    embeddings = np.concatenate([embeddings_of(task, rows) for rows in parts if len(rows.sizes)])
    return Sample(examples, counts, offsets, embeddings, np.append(places, np.full(len(task.validation), -1)))
