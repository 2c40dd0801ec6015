"""Texts that are ready to be put in batches, and the ways of making them. This imports no JAX."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from protolens_jax.encoders.packing import Packed, TokenLayout, pack
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.text.ragged import split, spread


class Rows:
    """Texts that are ready to be put in batches.

    Attributes:
        sizes: Integers, [N, 1 or more]: each text's number of windows, then any other length to pad.
        offsets: Those of all the windows, [W, 2], if reading the texts found them.
    """

    offsets: np.ndarray | None = None

    def __init__(
        self, sizes: np.ndarray, take: Callable[[np.ndarray, tuple[int, ...]], Any], offsets: np.ndarray | None = None
    ) -> None:
        self.sizes = sizes
        self.offsets = offsets
        self._take = take

    def take(self, indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        """The network's inputs for these texts, padded to `shape`: rows, then one length for each size."""
        return self._take(indices, shape)


_IN_MEMORY = 2**26
"""Tokenised texts move to a temporary file beyond this many bytes."""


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

    def take(indices: np.ndarray, shape: tuple[int, ...]) -> Any:
        return combine(*(part.take(indices, shape) for part in parts))

    return Rows(parts[0].sizes, take, parts[0].offsets)


def some_rows(rows: Rows, chosen: np.ndarray) -> Rows:
    offsets = None
    if rows.offsets is not None:
        counts = rows.sizes[:, 0]
        firsts = np.cumsum(counts) - counts
        offsets = rows.offsets[spread(firsts[chosen], counts[chosen])]
    return Rows(rows.sizes[chosen], lambda indices, shape: rows.take(chosen[indices], shape), offsets)


def packed_rows(parts: Iterable[TokenLayout]) -> Rows:
    """Texts that are tokenised and laid out once. When they are many, they wait in a temporary file.

    For each text, the file holds its windows' sizes, their starts and their tokens, as 32-bit integers.
    """
    file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
    lock = threading.Lock()
    sizes_by_part = [np.empty((0, 3), np.int64)]
    ends_by_part = [np.zeros(1, np.int64)]
    for tokens, starts, part_sizes in parts:
        window_edges = np.append(0, np.cumsum(part_sizes[:, 0]))
        token_edges = np.append(0, np.cumsum(tokens.sizes))[window_edges]
        by_text = zip(
            split(tokens.sizes, window_edges), split(starts, window_edges), split(tokens.ids, token_edges), strict=True
        )
        fields = [field for text in by_text for field in text]
        file.write(np.concatenate(fields, dtype=np.int32).tobytes())
        bytes_so_far = 4 * (2 * window_edges + token_edges)[1:]
        sizes_by_part.append(part_sizes)
        ends_by_part.append(ends_by_part[-1][-1] + bytes_so_far)
    sizes = np.concatenate(sizes_by_part)
    ends = np.concatenate(ends_by_part)

    def read_text(index: int) -> list[np.ndarray]:
        with lock:
            file.seek(ends[index])
            values = np.frombuffer(file.read(ends[index + 1] - ends[index]), np.int32)
        n_windows = sizes[index, 0]
        return np.split(values, [n_windows, 2 * n_windows])

    def take(indices: np.ndarray, shape: tuple[int, ...]) -> Packed:
        no_text = [np.empty(0, np.int32)] * 3
        texts = [no_text, *map(read_text, indices.tolist())]
        window_sizes, starts, ids = map(np.concatenate, zip(*texts, strict=True))
        return pack(Tokens(ids, window_sizes), sizes[indices, 0], starts, shape)

    weakref.finalize(take, file.close)
    return Rows(sizes, take)
