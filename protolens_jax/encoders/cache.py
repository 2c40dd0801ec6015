"""Embeddings on disk, so that no window is encoded twice.

Each encoder has a folder named by its fingerprint. `vectors.f16` holds one half-precision row for
each window and `keys.u64` a hash of that window's text, which is all that its embedding depends on.
Both files only grow, and a row counts once its key is written, which happens after its vector is
on disk. A kill therefore loses at most the rows being written.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import filelock
import numpy as np

from protolens_jax.encoders.pretrained import Pretrained

_WINDOWS_PER_WRITE = 8192


def cache_folder(chosen: str = "") -> Path:
    """`chosen`, or else $PROTOLENS_CACHE, or else `protolens` in the user's cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "protolens"
    return Path(chosen or os.environ.get("PROTOLENS_CACHE") or default).expanduser()


def _key(string: str) -> int:
    return int.from_bytes(hashlib.blake2b(string.encode(), digest_size=8).digest())


class EmbeddingCache:
    """The stored embeddings of one encoder. Several processes may share it."""

    def __init__(self, root: Path, pretrained: Pretrained) -> None:
        self._pretrained = pretrained
        self._dim = pretrained.architecture.dim
        folder = root / "embeddings-v1" / pretrained.fingerprint
        folder.mkdir(parents=True, exist_ok=True)
        self._keys, self._vectors = folder / "keys.u64", folder / "vectors.f16"
        self._lock = filelock.FileLock(folder / "lock")
        self._keys.touch()
        self._vectors.touch()

    def _whole_rows(self) -> int:
        return min(self._keys.stat().st_size // 8, self._vectors.stat().st_size // (2 * self._dim))

    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        """The stored keys in order, and the row of each."""
        with self._lock:
            keys = np.fromfile(self._keys, "<u8", self._whole_rows())
        rows = np.argsort(keys, kind="stable")
        return keys[rows], rows

    def _append(self, pending: dict[int, str]) -> None:
        vectors = self._pretrained.encode(list(pending.values()), steady=True).astype("<f2")
        with self._lock:
            rows = self._whole_rows()
            os.truncate(self._keys, rows * 8)
            os.truncate(self._vectors, rows * 2 * self._dim)
            for path, array in ((self._vectors, vectors), (self._keys, np.array(list(pending), "<u8"))):
                with path.open("ab") as file:
                    file.write(array.tobytes())
                    file.flush()
                    os.fsync(file.fileno())

    def missing(self, strings: list[str]) -> int:
        """How many of `strings` are not stored yet."""
        return int((~within(self._index()[0], np.array([_key(string) for string in strings], "<u8"))).sum())

    def rows(self, groups: Iterable[list[str]]) -> np.ndarray:
        """The row of every string of every group, in order. Encodes those that have none."""
        stored, _ = self._index()
        keys = [np.empty(0, "<u8")]
        fresh: set[int] = set()
        pending: dict[int, str] = {}
        for strings in groups:
            keys.append(np.array([_key(string) for string in strings], "<u8"))
            for index in np.flatnonzero(~within(stored, keys[-1])):
                if (key := int(keys[-1][index])) not in fresh:
                    fresh.add(key)
                    pending[key] = strings[index]
                if len(pending) == _WINDOWS_PER_WRITE:
                    self._append(pending)
                    pending = {}
        if pending:
            self._append(pending)
        stored, rows = self._index()
        return rows[np.searchsorted(stored, np.concatenate(keys))]

    def vectors(self) -> np.ndarray:
        """Every stored row, memory-mapped."""
        rows = self._whole_rows()
        if not rows:
            return np.empty((0, self._dim), "<f2")
        return np.memmap(self._vectors, "<f2", "r", shape=(rows, self._dim))


def within(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Whether each of `keys` is in the sorted array `ordered`."""
    return np.searchsorted(ordered, keys, "right") > np.searchsorted(ordered, keys, "left")
