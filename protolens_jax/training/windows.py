"""The windows of the training texts, or of as many as are enough, as the encoder gives them."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from protolens_jax.config.settings import ModelConfig
from protolens_jax.data.devices import Devices
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.rows import Rows
from protolens_jax.inference.scorers import Scorer, flat_blocks
from protolens_jax.model.default import Network
from protolens_jax.model.forward import random_params
from protolens_jax.runtime.arithmetic import normalised

MOST_WINDOWS = 400_000
"""The class MLP and the phrases come from at most this many windows, which are all held in memory."""


@dataclasses.dataclass(frozen=True)
class WindowSample:
    """The windows of some `rows`, whose `offsets` and unit `embeddings` lie end to end. `counts` has each row's.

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


def embeddings_of(encoder: Encoder, rows: Rows, devices: Devices) -> np.ndarray:
    """Give the encoder's unit vector for every window, in half precision."""
    if encoder.module is None:
        parts = [normalised(block.astype(np.float32)).astype(np.float16) for _, block in flat_blocks(rows)]
    else:
        # A network with no adapter gives the encoder's vectors as they are.
        bare = Network(ModelConfig(n_prototypes=2, adapter=False), 2, encoder.dim, encoder.module)
        params = random_params(bare, 0) | {"encoder": encoder.params}
        by_text = Scorer(bare, devices.replicate(params), devices).embed_windows(rows)
        parts = [vectors.astype(np.float16) for vectors in by_text]
    return np.concatenate([np.empty((0, encoder.dim), np.float16), *parts])


def text_vectors(encoder: Encoder, texts: Sequence[str], devices: Devices) -> np.ndarray:
    """Give the direction of the mean of each text's windows. That of a blank text is zero."""
    rows = encoder.read(texts)
    embeddings = embeddings_of(encoder, rows, devices)
    owners = np.repeat(np.arange(len(texts)), rows.sizes[:, 0])
    windows = np.arange(len(owners))
    members = sparse.csr_array((np.ones(len(owners), "f4"), (owners, windows)), (len(texts), len(owners)))
    return normalised(members @ embeddings.astype(np.float32))
