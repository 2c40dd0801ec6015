"""What runs a frozen transformer: JAX on this process's devices, which take whole batches in turn, or ONNX Runtime."""

import collections
import functools
import itertools
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from protolens_jax.data.devices import COMPILER_OPTIONS, check_not_forked
from protolens_jax.encoders.batching import Batches, fixed_shape_batches, tight_batches
from protolens_jax.encoders.packing import Packed
from protolens_jax.encoders.precision import needs_jax
from protolens_jax.encoders.transformer import Transformer, module_of
from protolens_jax.runtime.abandoning import stop_if_abandoned
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.tokenizer import Tokens

CPU_BATCH = 1024
"""The tokens in a batch on a CPU. Each length ends with a batch that is part padding, so it is kept small."""
ACCELERATOR_BATCH = 4096
"""An accelerator needs more to be kept busy."""
_IN_FLIGHT = 8
"""The host runs this many batches ahead of each device."""
_WORTH_A_DEVICE = 128
"""A shape spreads to one more device, and is compiled for it, after each run of this many batches."""


@functools.partial(jax.jit, static_argnums=(0, 3, 4), compiler_options=COMPILER_OPTIONS)
def run_transformer(module: Transformer, params: Any, inputs: Packed, method: str, dtype: str) -> Any:
    with jax.default_matmul_precision("float32"):
        found: Any = module.apply({"params": params}, inputs, method=method)
    return found.astype(dtype)


class OnDevices:
    """Runs a frozen transformer on this process's devices, with the same methods as `OnnxEngine`.

    The devices take whole batches in turn, so a batch has the same shape and padding on any number of them.
    """

    def __init__(self, module: Transformer, params: Any) -> None:
        self._module = module
        self._limit = module.architecture.max_tokens
        self._budget = CPU_BATCH if jax.default_backend() == "cpu" else ACCELERATOR_BATCH
        self._params_on = functools.cache(functools.partial(jax.device_put, params))
        self._turns: dict[tuple[int, ...], tuple[int, Iterator[int]]] = {}

    def _device_for(self, shape: tuple[int, ...]) -> Any:
        """Each device compiles a shape for itself, so a shape starts on one, and spreads as it proves common."""
        first, turns = self._turns.setdefault(shape, (len(self._turns), itertools.count()))
        devices = jax.local_devices()
        turn = next(turns)
        n_in_use = min(turn // _WORTH_A_DEVICE + 1, len(devices))
        return devices[(first + turn % n_in_use) % len(devices)]

    def _run(self, batches: Batches, method: str, dtype: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        in_flight: collections.deque[tuple[np.ndarray, Any]] = collections.deque()
        for names, batch in batches:
            stop_if_abandoned()
            params = self._params_on(self._device_for(batch.tokens.shape))
            result = run_transformer(self._module, params, batch, method, dtype)
            result.copy_to_host_async()
            in_flight.append((names, result))
            if len(in_flight) > _IN_FLIGHT * jax.local_device_count():
                names, found = in_flight.popleft()
                yield names, np.asarray(found)
        yield from ((names, np.asarray(found)) for names, found in in_flight)

    def encode(self, tokens: Tokens) -> np.ndarray:
        vectors = np.empty((len(tokens.sizes), self._module.architecture.dim), np.float32)
        for numbers, found in self._run(tight_batches(tokens, self._budget, self._limit), "__call__", "float32"):
            is_window = numbers >= 0
            vectors[numbers[is_window]] = found.reshape(len(numbers), -1)[is_window]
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
