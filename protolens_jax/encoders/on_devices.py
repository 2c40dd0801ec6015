"""A frozen transformer on this process's devices, which take whole batches in turn.

A batch is never split over devices. Its shape is then the same on any number of them, and so is the padding.
"""

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from protolens_jax.devices import COMPILER_OPTIONS
from protolens_jax.encoders.packing import Packed, pack, pack_singly
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.runtime.tokens import Tokens
from protolens_jax.text.ragged import lengths

# Each length costs a compilation, so they are close together only where windows are common.
LENGTHS = (4, 6, 8, 10, 12, 14, 16, 18, 20, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
CPU_BATCH, ACCELERATOR_BATCH = 1024, 4096
"""Tokens. Each length ends with a batch that is part padding, so these are no larger than it takes to keep busy."""
_SHARED_LENGTH, _SHARED_SLOTS = 32, 8
_IN_FLIGHT, _TILE, _WORTH_A_DEVICE = 8, 64, 128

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
    """A batch is whole tiles of tokens, since XLA rounds a last, partial tile otherwise than the rest."""
    step = _TILE // math.gcd(length, _TILE)
    return max(budget // length // step * step, 1)


def steady_batches(parts: Iterable[tuple[np.ndarray, Tokens]], budget: int, limit: int) -> Batches:
    """Named windows, one to a line. They wait until there is a whole batch of their length, or no more come."""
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
    """Numbered windows in few shapes and with little padding, however few they are."""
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
    """The same methods as `OnnxEngine`."""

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

    def encode_steadily(self, parts: Iterable[tuple[np.ndarray, Tokens]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for names, found in self._run(steady_batches(parts, self._budget, self._limit), "__call__", "float16"):
            yield names, found[: len(names), 0]

    def token_states(self, tokens: Tokens) -> list[np.ndarray]:
        batches = steady_batches([(np.arange(len(tokens.sizes)), tokens)], self._budget, self._limit)
        states: dict[int, np.ndarray] = {}
        for numbers, found in self._run(batches, "token_states", "float32"):
            states |= {number: line[: tokens.sizes[number]] for number, line in zip(numbers, found, strict=False)}
        return [states[number] for number in range(len(states))]
