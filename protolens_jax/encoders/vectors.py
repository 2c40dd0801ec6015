"""Encoders whose embeddings are made before the network runs: a frozen transformer, or a student."""

import collections
import dataclasses
import functools
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from protolens_jax.data.devices import COMPILER_OPTIONS, check_not_forked, on_cpu
from protolens_jax.data.splits import sample_texts
from protolens_jax.data.workers import Workers, processes_are_allowed
from protolens_jax.encoders.base import CuttingEncoder
from protolens_jax.encoders.cache import EmbeddingCache, Keyed, cache_folder
from protolens_jax.encoders.precision import needs_jax
from protolens_jax.encoders.preprocessing import (
    Cut,
    Packed,
    Preprocessor,
    in_chunks,
    keys_of,
    pack,
    pack_singly,
)
from protolens_jax.encoders.rows import Rows, combined_rows, vector_rows
from protolens_jax.encoders.transformer import Transformer, module_of
from protolens_jax.model.base import Embedded
from protolens_jax.runtime.abandoning import stop_if_abandoned
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.student import Student
from protolens_jax.runtime.threads import allowed_cores
from protolens_jax.runtime.tokenizer import Tokens
from protolens_jax.text.clauses import Windows
from protolens_jax.text.ragged import lengths

# A frozen transformer on this process's devices, which take whole batches in turn.

# Each length costs a compilation, so they are close together only where windows are common.
LENGTHS = (4, 6, 8, 10, 12, 14, 16, 18, 20, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
CPU_BATCH = 1024
"""The tokens in a batch on a CPU. Each length ends with a batch that is part padding, so it is kept small."""
ACCELERATOR_BATCH = 4096
"""An accelerator needs more to be kept busy."""
_SHARED_LENGTH = 32
"""Windows of up to this many tokens share a line, so that a few texts need few shapes."""
_SHARED_SLOTS = 8
"""At most this many windows share one."""
_IN_FLIGHT = 8
"""The host runs this many batches ahead of each device."""
_TILE = 64
"""XLA works on tiles of this many tokens."""
_WORTH_A_DEVICE = 128
"""A shape spreads to one more device, and is compiled for it, after each run of this many batches."""

Batches = Iterator[tuple[np.ndarray, Packed]]
"""Each batch, after the numbers or names of its windows in the order of their slots."""


@functools.partial(jax.jit, static_argnums=(0, 3, 4), compiler_options=COMPILER_OPTIONS)
def run_transformer(module: Transformer, params: Any, inputs: Packed, method: str, dtype: str) -> Any:
    with jax.default_matmul_precision("float32"):
        found: Any = module.apply({"params": params}, inputs, method=method)
    return found.astype(dtype)


def _by_length(sizes: np.ndarray, limit: int) -> Iterator[tuple[int, np.ndarray]]:
    padded = np.minimum(np.take(LENGTHS, np.searchsorted(LENGTHS, sizes)), limit)
    return ((length, np.flatnonzero(padded == length)) for length in np.unique(padded).tolist())


def _steady_lines(budget: int, length: int) -> int:
    """Choose a batch's lines so that it is whole tiles, since XLA rounds a last, partial tile otherwise than
    the rest.
    """
    step = _TILE // math.gcd(length, _TILE)
    return max(budget // length // step * step, 1)


def fixed_shape_batches(parts: Iterable[tuple[np.ndarray, Tokens]], budget: int, limit: int) -> Batches:
    """Batch named windows, one to a line. They wait until there is a whole batch of their length, or no more come."""
    waiting: dict[int, tuple[np.ndarray, Tokens]] = {}
    for names, tokens in parts:
        for length, numbers in _by_length(tokens.sizes, limit):
            own, some, lines = names[numbers], tokens.take(numbers), _steady_lines(budget, length)
            if earlier := waiting.pop(length, None):
                own, some = np.concatenate([earlier[0], own]), earlier[1].then(some)
            for taken in np.split(np.arange(len(own)), range(lines, len(own), lines)):
                if len(taken) == lines:
                    yield own[taken], pack_singly(some.take(taken), lines, length)
                else:
                    waiting[length] = own[taken], some.take(taken)
    for length, (own, some) in waiting.items():
        yield own, pack_singly(some, _steady_lines(budget, length), length)


def _shared_lines(sizes: np.ndarray) -> list[list[int]]:
    """The numbers of the short windows, which fill lines together, longest first."""
    waiting: list[list[int]] = [[] for _ in range(_SHARED_LENGTH + 1)]
    for number, size in enumerate(sizes.tolist()):
        if size <= _SHARED_LENGTH:
            waiting[max(size, _SHARED_LENGTH // _SHARED_SLOTS)].append(number)
    lines = []
    while any(waiting):
        line, room = [], _SHARED_LENGTH
        for size in range(_SHARED_LENGTH, 0, -1):
            while waiting[size] and size <= room:
                line.append(waiting[size].pop())
                room -= size
        lines.append(line)
    return lines


def tight_batches(tokens: Tokens, budget: int, limit: int) -> Batches:
    """Batch numbered windows in few shapes and with little padding, however few they are."""
    long = np.flatnonzero(tokens.sizes > _SHARED_LENGTH)
    groups = {(length, 1): long[at, None].tolist() for length, at in _by_length(tokens.sizes[long], limit)}
    for (length, slots), group in (groups | {(_SHARED_LENGTH, _SHARED_SLOTS): _shared_lines(tokens.sizes)}).items():
        done = 0
        while done < len(group):
            lines = max((budget // 16 if (len(group) - done) * length < budget // 2 else budget) // length, 1)
            taken, done = group[done : done + lines], done + lines
            numbers, counts = np.concatenate(taken), lengths(taken)
            some = tokens.take(numbers)
            starts = np.cumsum(some.sizes) - some.sizes
            starts -= np.repeat(starts[np.cumsum(counts) - counts], counts)
            names = np.full((lines, slots), -1)
            names[: len(taken)][np.arange(slots) < counts[:, None]] = numbers
            yield names.ravel(), pack(some, counts, starts, (lines, slots, length, length))


class OnDevices:
    """Runs a frozen transformer on this process's devices, with the same methods as `OnnxEngine`.

    The devices take whole batches in turn, so a batch has the same shape and padding on any number of them.
    """

    def __init__(self, module: Transformer, params: Any) -> None:
        self._module, self._limit = module, module.architecture.max_tokens
        self._budget = CPU_BATCH if jax.default_backend() == "cpu" else ACCELERATOR_BATCH
        self._params_on = functools.cache(functools.partial(jax.device_put, params))
        self._turns: dict[tuple[int, ...], tuple[int, Iterator[int]]] = {}

    def _device_for(self, shape: tuple[int, ...]) -> Any:
        """Each device compiles a shape for itself, so a shape starts on one, and spreads as it proves common."""
        first, turns = self._turns.setdefault(shape, (len(self._turns), itertools.count()))
        devices, turn = jax.local_devices(), next(turns)
        return devices[(first + turn % min(turn // _WORTH_A_DEVICE + 1, len(devices))) % len(devices)]

    def _run(self, batches: Batches, method: str, dtype: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        in_flight: collections.deque[tuple[np.ndarray, Any]] = collections.deque()
        for names, batch in batches:
            stop_if_abandoned()
            params = self._params_on(self._device_for(batch.tokens.shape))
            in_flight.append((names, run_transformer(self._module, params, batch, method, dtype)))
            in_flight[-1][1].copy_to_host_async()
            if len(in_flight) > _IN_FLIGHT * jax.local_device_count():
                names, found = in_flight.popleft()
                yield names, np.asarray(found)
        yield from ((names, np.asarray(found)) for names, found in in_flight)

    def encode(self, tokens: Tokens) -> np.ndarray:
        vectors = np.empty((len(tokens.sizes), self._module.architecture.dim), np.float32)
        for numbers, found in self._run(tight_batches(tokens, self._budget, self._limit), "__call__", "float32"):
            vectors[numbers[numbers >= 0]] = found.reshape(len(numbers), -1)[numbers >= 0]
        return vectors

    def encode_reproducibly(
        self, parts: Iterable[tuple[np.ndarray, Tokens]]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for names, found in self._run(fixed_shape_batches(parts, self._budget, self._limit), "__call__", "float16"):
            yield names, found[: len(names), 0]

    def token_states(self, tokens: Tokens) -> list[np.ndarray]:
        batches = fixed_shape_batches([(np.arange(len(tokens.sizes)), tokens)], self._budget, self._limit)
        states: dict[int, np.ndarray] = {}
        for numbers, found in self._run(batches, "token_states", "float32"):
            states |= {number: line[: tokens.sizes[number]] for number, line in zip(numbers, found, strict=False)}
        return [states[number] for number in range(len(states))]


# A frozen transformer whose window embeddings are made before the network runs.

_WORTH_A_WORKER = 2_000_000
"""Reading this many characters takes about as long as starting a worker."""
_WORKERS_PER_DEVICE = 12
"""A bound on the workers for each accelerator. It has not been measured on one."""


def worker_count(texts: Sequence[str]) -> int:
    """Choose how many processes cut and tokenise.

    On a CPU there are none, since the transformer needs all the cores.
    """
    if not (len(texts) and processes_are_allowed()) or on_cpu():
        return 0
    characters = len(texts) * np.mean(list(map(len, sample_texts(texts))))
    count = min(allowed_cores() - 1, _WORKERS_PER_DEVICE * jax.local_device_count(), characters // _WORTH_A_WORKER)
    return int(count) if count > 1 else 0


_ON_DEVICES: weakref.WeakKeyDictionary[Pretrained, OnDevices] = weakref.WeakKeyDictionary()


def engine_of(pretrained: Pretrained) -> Any:
    """Choose what runs the transformer. Training and prediction use the same."""
    return jax_engine(pretrained) if needs_jax(pretrained) else pretrained.engine


def jax_engine(pretrained: Pretrained) -> OnDevices:
    """Give the engine that runs the transformer on all of this process's devices."""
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
        return self._read(Preprocessor.cut, texts)

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self._read(Preprocessor.cut_phrases, phrases)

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
        return Workers(Preprocessor(self.cutter, self.pretrained.tokenizer), worker_count(texts))

    def chunks(self, texts: Sequence[str], title: str) -> Iterator[Sequence[str]]:
        """Split texts as `in_chunks` does, under a progress bar."""
        with tqdm(desc=title, total=len(texts), unit="text", smoothing=0, delay=2, disable=not self.progress) as bar:
            for chunk in in_chunks(texts):
                yield chunk
                bar.update(len(chunk))

    def _vectors(
        self, parts: Iterable[tuple[np.ndarray, Sequence[str]]], workers: Workers
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Embed strings, which come with their keys.

        If the embeddings are not in order, give each string's place too.
        """
        engine = engine_of(self.pretrained)
        if self.cache is None:
            return self.pretrained.encode([string for _, strings in parts for string in strings], engine), None

        def encode(unseen: Iterator[tuple[np.ndarray, Sequence[str], np.ndarray]]) -> Iterator[Keyed]:
            named = ((keys, [strings[at] for at in places.tolist()]) for keys, strings, places in unseen)
            return engine.encode_reproducibly(workers.map(Preprocessor.tokenise, named))

        places = self.cache.rows(parts, encode)
        return self.cache.vectors(), places

    def _read(self, cut: Callable[[Preprocessor, Sequence[str]], Cut], texts: Sequence[str]) -> Rows:
        counts, offsets = [np.empty(0, np.intp)], [np.empty((0, 2), np.int32)]
        with self.workers(texts) as workers:

            def parts() -> Iterator[tuple[np.ndarray, list[str]]]:
                for part in workers.map(cut, self.chunks(texts, "Encoding")):
                    counts.append(part.counts)
                    offsets.append(part.offsets)
                    yield part.keys, part.strings

            vectors, places = self._vectors(parts(), workers)
        return vector_rows(vectors, np.concatenate(counts), places, np.concatenate(offsets))


# A student as an `Encoder`, for the networks that the runtime cannot run.


@dataclasses.dataclass(frozen=True)
class StudentEncoder(CuttingEncoder):
    """A student as an `Encoder`, for the networks that the runtime cannot run."""

    student: Student

    reader = "student"

    @property
    def dim(self) -> int:
        return int(self.student.basis.shape[1])

    def _rows(self, windows: Windows) -> Rows:
        vectors = self.student.read(windows)[0] @ self.student.basis
        return combined_rows(Embedded, vector_rows(vectors, np.diff(windows.edges), offsets=windows.offsets))

    def read(self, texts: Sequence[str]) -> Rows:
        return self._rows(self.cutter.cut(texts))

    def read_phrases(self, phrases: Sequence[str]) -> Rows:
        return self._rows(self.cutter.uncut(phrases))
