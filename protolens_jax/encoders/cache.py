"""Embeddings on disk, so that no window is encoded twice.

Each encoder has a folder named by its fingerprint. `vectors.f16` holds one half-precision row for
each window and `keys.u64` a hash of all that its embedding depends on, which is usually its own text.
Both files only grow, and a row counts once its key is written, which happens after its vector is
on disk. A kill therefore loses at most the rows being written.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import filelock
import numpy as np

from protolens_jax.data.files import check_local, private_folder
from protolens_jax.text.ragged import chunks

_WINDOWS_PER_WRITE = 8192
"""Embeddings are written this many at a time, so a kill loses no more."""

Part = TypeVar("Part")
Keyed = tuple[np.ndarray, np.ndarray]
"""Keys, and a vector for each."""


def cache_folder(chosen: str = "") -> Path:
    """Give the cache's folder: `chosen`, or else $PROTOLENS_CACHE, or else `protolens` in the user's cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "protolens"
    check_local(folder := chosen or os.environ.get("PROTOLENS_CACHE") or default)
    return Path(folder).expanduser()


@functools.lru_cache(maxsize=1)  # Training asks many times, and sorting a large cache takes longer than a small fit.
def _in_order(stored: bytes) -> tuple[np.ndarray, np.ndarray]:
    rows = np.argsort(keys := np.frombuffer(stored, "<u8"), kind="stable")
    return keys[rows], rows


class EmbeddingCache:
    """The stored embeddings of one encoder. Several processes of one user may share it."""

    def __init__(self, root: Path, fingerprint: str, dim: int) -> None:
        self._dim = dim
        folder = private_folder(private_folder(root / "embeddings-v1") / fingerprint)
        self._keys, self._vectors = folder / "keys.u64", folder / "vectors.f16"
        self._lock = filelock.FileLock(folder / "lock", mode=0o600)
        self._keys.touch(0o600)
        self._vectors.touch(0o600)

    def _whole_rows(self) -> int:
        return min(self._keys.stat().st_size // 8, self._vectors.stat().st_size // (2 * self._dim))

    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        """The stored keys in order, and the row of each."""
        with self._lock:
            return _in_order(self._keys.read_bytes()[: 8 * self._whole_rows()])

    def _append(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        with self._lock:
            rows = self._whole_rows()
            os.truncate(self._keys, rows * 8)
            os.truncate(self._vectors, rows * 2 * self._dim)
            for path, array in ((self._vectors, np.asarray(vectors, "<f2")), (self._keys, np.asarray(keys, "<u8"))):
                with path.open("ab") as file:
                    file.write(array.tobytes())
                    file.flush()
                    os.fsync(file.fileno())

    def missing(self, keys: np.ndarray) -> int:
        """How many of `keys` are not stored yet."""
        return int((~within(self._index()[0], keys)).sum())

    def rows(
        self,
        parts: Iterable[tuple[np.ndarray, Part]],
        encode: Callable[[Iterator[tuple[np.ndarray, Part, np.ndarray]]], Iterable[Keyed]],
    ) -> np.ndarray:
        """The row of every key of every part, in order.

        `encode` gets the keys that have none, their part and their places in it. It may answer in any order.
        """
        stored, wanted = self._index()[0], [np.empty(0, "<u8")]

        def unseen() -> Iterator[tuple[np.ndarray, Part, np.ndarray]]:
            fresh: set[int] = set()
            for keys, part in parts:
                wanted.append(keys)
                distinct, places = np.unique(keys, return_index=True)
                places = places[~within(stored, distinct)]
                places = np.sort(places[~np.fromiter(map(fresh.__contains__, keys[places].tolist()), bool)])
                fresh.update(keys[places].tolist())
                if len(places):
                    yield keys[places], part, places

        for found in chunks(encode(unseen()), _WINDOWS_PER_WRITE, _WINDOWS_PER_WRITE, lambda keyed: len(keyed[0])):
            self._append(*map(np.concatenate, zip(*found, strict=True)))
        stored, rows = self._index()
        return rows[np.searchsorted(stored, np.concatenate(wanted))]

    def vectors(self) -> np.ndarray:
        """Every stored row, memory-mapped."""
        rows = self._whole_rows()
        if not rows:
            return np.empty((0, self._dim), "<f2")
        return np.memmap(self._vectors, "<f2", "r", shape=(rows, self._dim))


def within(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Whether each of `keys` is in the sorted array `ordered`."""
    return np.searchsorted(ordered, keys, "right") > np.searchsorted(ordered, keys, "left")


# Name an encoder's local folder without giving its path away, since a model is made to be handed on.

LOCAL = "folder:"


def _record_of(stored: str) -> Path:
    return cache_folder() / "folders" / Path(stored.removeprefix(LOCAL)).name


def without_its_path(name: str) -> str:
    """Name an encoder for a model's files. A model is made to be handed on, so a folder's path stays in the cache."""
    if not (folder := Path(name).expanduser()).is_dir() and not folder.is_absolute():
        return name
    folder = folder.resolve()
    stored = f"{LOCAL}{folder.name}#{hashlib.sha256(os.fsencode(folder)).hexdigest()[:4]}"
    with contextlib.suppress(OSError):  # Only training the model again needs it.
        private_folder(_record_of(stored).parent)
        _record_of(stored).write_bytes(os.fsencode(folder))
    return stored


def with_its_path(stored: str) -> str:
    """The folder that `without_its_path` named, if that was on this machine."""
    known = stored.startswith(LOCAL) and _record_of(stored).is_file()
    return os.fsdecode(_record_of(stored).read_bytes()) if known else stored
