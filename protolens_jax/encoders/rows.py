"""The ways of making `Rows`. This imports no JAX."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from protolens_jax.data.splits import Subset
from protolens_jax.encoders.base import Encoder, Rows
from protolens_jax.encoders.packing import Packed, pack
from protolens_jax.encoders.reading import LaidOut
from protolens_jax.runtime.tokens import Tokens
from protolens_jax.text.batches import chunks
from protolens_jax.text.ragged import round_up, runs, split

if TYPE_CHECKING:
    from protolens_jax.devices import Devices

_IN_MEMORY = 2**26


def vector_rows(
    vectors: np.ndarray, counts: np.ndarray, places: np.ndarray | None = None, offsets: np.ndarray | None = None
) -> Rows:
    """Texts with these `counts` of windows, whose embeddings lie at `places` in `vectors`, or else in order."""
    edges = np.append(0, np.cumsum(counts, dtype=np.int64))

    def take(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        batch = np.zeros((*shape[:2], vectors.shape[1]), vectors.dtype)
        for row, index in enumerate(indices):
            own = slice(edges[index], edges[index + 1])
            batch[row, : own.stop - own.start] = vectors[own if places is None else places[own]]
        return batch

    return Rows(np.diff(edges)[:, None], take, offsets)


def combined_rows(combine: Callable[..., Any], *parts: Rows) -> Rows:
    """The same texts in several forms, whose batches are the arguments of `combine`."""
    return Rows(parts[0].sizes, lambda *which: combine(*(part.take(*which) for part in parts)), parts[0].offsets)


def some_rows(rows: Rows, chosen: np.ndarray) -> Rows:
    counts = rows.sizes[:, 0]
    offsets = (
        None if rows.offsets is None else rows.offsets[runs((np.cumsum(counts) - counts)[chosen], counts[chosen])[0]]
    )
    return Rows(rows.sizes[chosen], lambda indices, shape: rows.take(chosen[indices], shape), offsets)


def lazy_rows(encoder: Encoder, texts: Sequence[str], devices: "Devices") -> Rows:
    """Only sizes are kept. Each process measures its own shard, and later reads only its own rows of each batch."""
    places = np.arange(round_up(len(texts), devices.processes)) % len(texts)
    shard = Subset(texts, places[devices.rank :: devices.processes])
    sizes = np.concatenate([encoder.read(chunk).sizes for chunk in chunks(shard, 1024, 1_000_000, len)])
    return Rows(
        devices.gather(sizes).swapaxes(0, 1).reshape(len(places), -1)[: len(texts)],
        lambda indices, shape: encoder.read(list(Subset(texts, indices))).take(np.arange(len(indices)), shape),
    )


def packed_rows(parts: Iterable[LaidOut]) -> Rows:
    """Texts that are tokenised and laid out once. When they are many, they wait in a temporary file."""
    file, lock = tempfile.SpooledTemporaryFile(_IN_MEMORY), threading.Lock()  # noqa: SIM115
    each_size, each_end = [np.empty((0, 3), np.int64)], [np.zeros(1, np.int64)]
    for tokens, starts, part_sizes in parts:
        windows = np.append(0, np.cumsum(part_sizes[:, 0]))
        edges = np.append(0, np.cumsum(tokens.sizes))[windows]
        fields = split(tokens.sizes, windows), split(starts, windows), split(tokens.ids, edges)
        file.write(np.concatenate([x for text in zip(*fields, strict=True) for x in text], dtype=np.int32).tobytes())
        each_size.append(part_sizes)
        each_end.append(each_end[-1][-1] + 4 * (2 * windows + edges)[1:])
    sizes, ends = np.concatenate(each_size), np.concatenate(each_end)

    def text(index: int) -> list[np.ndarray]:
        """Its windows' sizes and starts, and their tokens."""
        with lock:
            file.seek(ends[index])
            values = np.frombuffer(file.read(ends[index + 1] - ends[index]), np.int32)
        return np.split(values, [sizes[index, 0], 2 * sizes[index, 0]])

    def take(indices: np.ndarray, shape: tuple[int, ...]) -> Packed:
        own, starts, ids = map(
            np.concatenate, zip([np.empty(0, np.int32)] * 3, *map(text, indices.tolist()), strict=True)
        )
        return pack(Tokens(ids, own), sizes[indices, 0], starts, shape)

    weakref.finalize(take, file.close)
    return Rows(sizes, take)
