"""Embeddings on disk, so that no window is encoded twice.

Each encoder has a folder named by its fingerprint. `vectors.f16` holds one half-precision row for
each window, `keys.u64` a hash of all that its embedding depends on, which is usually its own text,
and `sums.u32` a checksum of the two. The files only grow, and a row counts once its key is written,
which happens last. A kill therefore loses at most the rows being written. A row that fails its
checksum is encoded again, and a key's last row is the one that counts.
"""

import functools
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numpy as np

from protolens_jax.encoders.cache_location import writable_folder
from protolens_jax.runtime.errors import notify
from protolens_jax.text.chunks import chunks

_WINDOWS_PER_WRITE = 8192
"""Embeddings are written this many at a time, so a kill loses no more."""

Part = TypeVar("Part")
Keyed = tuple[np.ndarray, np.ndarray]
"""Keys, and a vector for each."""


def _checksums(keys: np.ndarray, vectors: Iterable[Any]) -> np.ndarray:
    """A CRC of each vector that starts from its key, so that a sound vector in another key's row fails too."""
    return np.fromiter(map(zlib.crc32, vectors, keys.astype(np.uint32).tolist()), "<u4")


@functools.lru_cache(maxsize=1)  # Training asks many times, and sorting a large cache takes longer than a small fit.
def _sort_keys(stored: bytes) -> tuple[np.ndarray, np.ndarray]:
    keys = np.frombuffer(stored, "<u8")
    rows = np.argsort(keys, kind="stable")
    return keys[rows], rows


class EmbeddingCache:
    """The stored embeddings of one encoder. Several processes of one user may share it."""

    def __init__(self, root: Path, fingerprint: str, dim: int) -> None:
        self._dim = dim
        folder = writable_folder(root, "embeddings-v1", fingerprint)
        self._keys = folder / "keys.u64"
        self._vectors = folder / "vectors.f16"
        self._sums = folder / "sums.u32"
        self._row_bytes = {self._vectors: 2 * dim, self._sums: 4, self._keys: 8}
        self._lock = filelock.FileLock(folder / "lock", mode=0o600)
        for path in self._row_bytes:
            path.touch(0o600)
        self._add_missing_sums()

    def _add_missing_sums(self) -> None:
        """Give checksums to the rows that have none, as in a cache that an earlier release filled.

        A lost block of a disk reads as zeros, with which no embedding starts or ends. Such a row gets a wrong one.
        """
        with self._lock:
            done = self._whole_rows()
            stored = min(path.stat().st_size // self._row_bytes[path] for path in (self._vectors, self._keys))
            if done == stored:
                return
            keys = np.fromfile(self._keys, "<u8", stored)[done:]
            vectors = self._mapped(stored)[done:]
            is_zeroed = ~(vectors[:, :4].any(axis=1) & vectors[:, -4:].any(axis=1))
            os.truncate(self._sums, 4 * done)
            with self._sums.open("ab") as file:
                file.write((_checksums(keys, np.asarray(vectors)) ^ is_zeroed).tobytes())

    def _whole_rows(self) -> int:
        return min(path.stat().st_size // size for path, size in self._row_bytes.items())

    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        """The stored keys in order, and the row of each."""
        with self._lock:
            return _sort_keys(self._keys.read_bytes()[: 8 * self._whole_rows()])

    def _append(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        keys = np.asarray(keys, "<u8")
        vectors = np.ascontiguousarray(vectors, "<f2")
        arrays = {self._vectors: vectors, self._sums: _checksums(keys, vectors), self._keys: keys}
        with self._lock:
            rows = self._whole_rows()
            for path, size in self._row_bytes.items():
                os.truncate(path, rows * size)
            for path, array in arrays.items():
                with path.open("ab") as file:
                    file.write(array.tobytes())
                    file.flush()
                    os.fsync(file.fileno())

    def missing(self, keys: np.ndarray) -> int:
        """How many of `keys` are not stored yet."""
        stored, _ = self._index()
        return int((~within(stored, keys)).sum())

    def rows(
        self,
        parts: Iterable[tuple[np.ndarray, Part]],
        encode: Callable[[Iterator[tuple[np.ndarray, Part, np.ndarray]]], Iterable[Keyed]],
    ) -> np.ndarray:
        """The row of every key of every part, in order.

        `encode` gets the keys that have no sound one, their part and their places in it. It may answer in any order.
        """
        stored, their_rows = self._index()
        vectors = np.asarray(self.vectors())
        sums = np.fromfile(self._sums, "<u4", len(stored))
        wanted = [np.empty(0, "<u8")]
        damaged: set[int] = set()

        def are_sound(keys: np.ndarray) -> np.ndarray:
            sound = within(stored, keys)
            known = keys[sound]
            rows = their_rows[_last_places(stored, known)]
            intact = _checksums(known, (vectors[row] for row in rows.tolist())) == sums[rows]
            damaged.update(known[~intact].tolist())
            sound[sound] = intact
            return sound

        def unseen() -> Iterator[tuple[np.ndarray, Part, np.ndarray]]:
            fresh: set[int] = set()
            for keys, part in parts:
                wanted.append(keys)
                distinct, places = np.unique(keys, return_index=True)
                places = places[~are_sound(distinct)]
                is_asked_for = np.fromiter(map(fresh.__contains__, keys[places].tolist()), bool)
                places = np.sort(places[~is_asked_for])
                fresh.update(keys[places].tolist())
                if len(places):
                    yield keys[places], part, places

        for batches in chunks(encode(unseen()), _WINDOWS_PER_WRITE, _WINDOWS_PER_WRITE, lambda keyed: len(keyed[0])):
            new_keys, new_vectors = zip(*batches, strict=True)
            self._append(np.concatenate(new_keys), np.concatenate(new_vectors))
        if damaged:
            notify([f"{len(damaged):,} embeddings in the cache were damaged, and have been encoded again."])
        all_keys, all_rows = self._index()
        return all_rows[_last_places(all_keys, np.concatenate(wanted))]

    def vectors(self) -> np.ndarray:
        """Every stored row, memory-mapped."""
        return self._mapped(self._whole_rows())

    def _mapped(self, rows: int) -> np.ndarray:
        if not rows:
            return np.empty((0, self._dim), "<f2")
        return np.memmap(self._vectors, "<f2", "r", shape=(rows, self._dim))


def _last_places(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where the last copy of each of `keys` stands in the sorted array `ordered`, which holds them all."""
    return np.searchsorted(ordered, keys, "right") - 1


def within(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Whether each of `keys` is in the sorted array `ordered`."""
    return np.searchsorted(ordered, keys, "right") > np.searchsorted(ordered, keys, "left")
