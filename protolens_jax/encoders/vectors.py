"""A frozen transformer whose window embeddings are made before the network runs."""

import dataclasses
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import joblib
import numpy as np
from tqdm import tqdm

from protolens_jax.data.splits import sample_texts
from protolens_jax.data.workers import Workers
from protolens_jax.devices import check_not_forked, on_cpu
from protolens_jax.encoders.base import CuttingEncoder, Rows
from protolens_jax.encoders.cache import EmbeddingCache, Keyed, cache_folder
from protolens_jax.encoders.on_devices import OnDevices
from protolens_jax.encoders.precision import needs_jax
from protolens_jax.encoders.reading import Cut, Reader, in_chunks, keys_of
from protolens_jax.encoders.rows import vector_rows
from protolens_jax.encoders.transformer import module_of
from protolens_jax.runtime.pretrained import Pretrained

_WORTH_A_WORKER = 2_000_000
"""Characters, which take about as long to read as a worker takes to start."""
_WORKERS_PER_DEVICE = 12


def worker_count(texts: Sequence[str]) -> int:
    """Processes to cut and tokenise `texts`. On a CPU there are none, since the transformer needs all the cores."""
    if not len(texts) or on_cpu():
        return 0
    characters = len(texts) * np.mean(list(map(len, sample_texts(texts))))
    count = min(joblib.cpu_count() - 1, _WORKERS_PER_DEVICE * jax.local_device_count(), characters // _WORTH_A_WORKER)
    return int(count) if count > 1 else 0


_ON_DEVICES: weakref.WeakKeyDictionary[Pretrained, OnDevices] = weakref.WeakKeyDictionary()


def engine_of(pretrained: Pretrained) -> Any:
    """The one that prediction uses too."""
    return jax_engine(pretrained) if needs_jax(pretrained) else pretrained.engine


def jax_engine(pretrained: Pretrained) -> OnDevices:
    """On all of this process's devices."""
    check_not_forked()
    if pretrained not in _ON_DEVICES:
        _ON_DEVICES[pretrained] = OnDevices(module_of(pretrained), pretrained.params)
    return _ON_DEVICES[pretrained]


@dataclasses.dataclass(frozen=True)
class VectorEncoder(CuttingEncoder):
    """Encodes each window on its own, through `cache` if there is one."""

    pretrained: Pretrained
    cache: EmbeddingCache | None = None
    progress: bool = False

    @property
    def dim(self) -> int:
        return self.pretrained.architecture.dim

    def read(self, texts: Sequence[str]) -> Rows:
        return self._read(Reader.cut, texts)

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self._read(Reader.cut_phrases, phrases)

    def encode(self, strings: Sequence[str]) -> np.ndarray:
        """An embedding for each of the strings that a `Cutter` gave."""
        with self.workers(strings) as workers:
            parts = ((keys_of(chunk), chunk) for chunk in self.chunks(strings, "Encoding"))
            vectors, places = self._vectors(parts, workers)
        return vectors if places is None else vectors[places]

    def trained(self, params: Any) -> Pretrained:
        return self.pretrained

    def cached(self, cache_dir: str, *, progress: bool = False) -> "VectorEncoder":
        cache = EmbeddingCache(cache_folder(cache_dir), self.pretrained.fingerprint, self.dim)
        return dataclasses.replace(self, cache=cache, progress=progress)

    def workers(self, texts: Sequence[str]) -> Workers:
        return Workers(Reader(self.cutter, self.pretrained.tokenizer), worker_count(texts))

    def chunks(self, texts: Sequence[str], title: str) -> Iterator[Sequence[str]]:
        """`in_chunks`, behind a progress bar."""
        with tqdm(desc=title, total=len(texts), unit="text", smoothing=0, delay=2, disable=not self.progress) as bar:
            for chunk in in_chunks(texts):
                yield chunk
                bar.update(len(chunk))

    def _vectors(
        self, parts: Iterable[tuple[np.ndarray, Sequence[str]]], workers: Workers
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """For keys and their strings: embeddings, and the place of each string's if they are not in order."""
        engine = engine_of(self.pretrained)
        if self.cache is None:
            return self.pretrained.encode([string for _, strings in parts for string in strings], engine), None

        def encode(unseen: Iterator[tuple[np.ndarray, Sequence[str], np.ndarray]]) -> Iterator[Keyed]:
            named = ((keys, [strings[at] for at in places.tolist()]) for keys, strings, places in unseen)
            return engine.encode_steadily(workers.map(Reader.tokenise, named))

        places = self.cache.rows(parts, encode)
        return self.cache.vectors(), places

    def _read(self, cut: Callable[[Reader, Sequence[str]], Cut], texts: Sequence[str]) -> Rows:
        counts, offsets = [np.empty(0, np.intp)], [np.empty((0, 2), np.int32)]
        with self.workers(texts) as workers:

            def parts() -> Iterator[tuple[np.ndarray, list[str]]]:
                for part in workers.map(cut, self.chunks(texts, "Encoding")):
                    counts.append(part.counts)
                    offsets.append(part.offsets)
                    yield part.keys, part.strings

            vectors, places = self._vectors(parts(), workers)
        return vector_rows(vectors, np.concatenate(counts), places, np.concatenate(offsets))
