"""The windows of the training texts, or of as many as are enough, as the encoder gives them."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import Rows
from protolens_jax.extensions import BUILT_IN
from protolens_jax.runtime.space import normalised
from protolens_jax.scoring import Scorer
from protolens_jax.training.task import Task, random_params

_MOST_WINDOWS = 400_000


@dataclasses.dataclass(frozen=True)
class Sample:
    """`rows` with these `counts` of windows, whose `offsets` and unit `embeddings` lie end to end."""

    rows: Examples
    counts: np.ndarray
    offsets: np.ndarray
    embeddings: np.ndarray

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
        each = (rows.take(np.array([at]), (1, *size))[0] for at, size in enumerate(rows.sizes.tolist()))
        parts = [normalised(np.asarray(x, np.float32)).astype(np.float16) for x in each]
    else:
        config = dataclasses.replace(task.config.model, adapter=False)
        bare = BUILT_IN.build_network(config, 2, 2, task.encoder, task.targets)
        params = random_params(bare, 0) | {"encoder": task.encoder.params}
        found = Scorer(bare, task.devices.replicate(params), task.devices).embed_windows(rows)
        parts = [x.astype(np.float16) for x in found]
    return np.concatenate([np.empty((0, task.encoder.dim), np.float16), *parts])


def phrase_embeddings(task: Task, phrases: Sequence[str]) -> np.ndarray:
    return embeddings_of(task, task.encoder.read_phrases(phrases)) if phrases else np.empty((0, task.encoder.dim))


def sample_of(task: Task) -> Sample:
    rows, examples = task.sample(round(_MOST_WINDOWS / max(task.train_rows.sizes[:, 0].mean(), 1)))
    offsets = np.concatenate([np.empty((0, 2), np.intp), *task.encoder.offsets(examples.texts)])
    return Sample(examples, rows.sizes[:, 0], offsets, embeddings_of(task, rows))
