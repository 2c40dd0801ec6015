"""Rows that keep only their sizes in memory, and read texts again for each batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protolens_jax.data.batches import chunks, round_up
from protolens_jax.data.splits import Subset
from protolens_jax.devices import Devices
from protolens_jax.encoders.base import BaseEncoder


class LazyRows:
    """Each process measures its own shard of `texts`, and later reads only its own rows of each batch."""

    def __init__(self, encoder: BaseEncoder, texts: Sequence[str], devices: Devices) -> None:
        self._encoder, self._texts = encoder, texts
        places = np.arange(round_up(len(texts), devices.processes)) % len(texts)
        shard = Subset(texts, places[devices.rank :: devices.processes])
        sizes = np.concatenate([encoder.read(chunk).sizes for chunk in chunks(shard, 1024, 1_000_000, len)])
        self.sizes = devices.gather(sizes).swapaxes(0, 1).reshape(len(places), -1)[: len(texts)]

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        return self._encoder.read(list(Subset(self._texts, indices))).take(np.arange(len(indices)), shape)
