"""Run the network over many texts. Training, prediction and explanation all come through here."""

import collections
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from protolens_jax.data.batches import bucket, plan_scoring
from protolens_jax.devices import COMPILER_OPTIONS, Devices
from protolens_jax.encoders.base import Rows
from protolens_jax.model.network import Network, Params, apply_with_inner, embed
from protolens_jax.model.similarity import closest_windows
from protolens_jax.model.spans import span_extents, span_strengths, trimmed
from protolens_jax.model.tree import tree_path

Arrays = dict[str, np.ndarray]

_WINDOWS_PER_BATCH = {"cpu": 4096}
_WINDOWS_PER_ACCELERATOR_BATCH = 16_384
_BATCHES_IN_FLIGHT, _BATCHES_OF_SHARES_IN_FLIGHT = 32, 4
_TYPES: dict[str, Any] = dict.fromkeys(("first", "last", "closest"), np.int32) | {"credited": bool, "shares": object}


def _credited(shares: jax.Array, logits: jax.Array, kernel: jax.Array) -> jax.Array:
    """[B, K]: whether a prototype gives some window most of its support, for the label or against it."""
    first, second = jax.lax.top_k(logits, 2)[1].T
    supports = shares * (kernel.T[first] - kernel.T[second])[:, None]
    along = supports * jnp.sign(supports.sum(axis=-1, keepdims=True))
    return ((along == along.max(axis=-1, keepdims=True)) & (along > 0)).any(axis=1)


@functools.partial(jax.jit, static_argnums=(0, 4), compiler_options=COMPILER_OPTIONS)
def _forward(network: Network, params: Params, inputs: Any, counts: jax.Array, detail: bool) -> dict[str, Any]:
    (output, inner), config = apply_with_inner(network, params, inputs, counts), network.config
    answers: dict[str, Any] = {"logits": output.logits, "scores": output.scores}
    if "tree" in params:
        leaves = tree_path(params["tree"], output.scores, depth=config.tree_depth)[:, -1]
        answers["logits"] = params["tree"]["logits"][leaves]
    if not detail:
        return answers
    answers |= {
        "similarity": output.similarity,
        "shares": (inner["shares"], output.curve),
        "credited": _credited(inner["shares"], answers["logits"], params["head"]["kernel"]),
    }
    if config.competes:
        return answers | {"closest": closest_windows(output.curve, counts)}
    first, last = span_extents(output.mixture, counts, ramp=config.ramp)
    if network.trims:
        threshold = config.match_threshold
        first, last = (trimmed(edge, output.curve, output.mixture, threshold=threshold) for edge in (first, last))
    strength = span_strengths(output.mixture.weights, cutoff=config.full_cutoff)
    return answers | {"first": first, "last": last, "strength": strength}


def _entries(shares: np.ndarray, curve: np.ndarray) -> tuple[np.ndarray, ...]:
    """One text's shares, [T, K], that are not zero: the window, prototype, share and cosine of each."""
    places = np.flatnonzero(shares != 0)
    windows, prototypes = np.divmod(places, shares.shape[1])
    return windows.astype(np.int32), prototypes.astype(np.int16), shares.ravel()[places], curve.ravel()[places]


@functools.partial(jax.jit, static_argnums=0)
def _embed_first(network: Network, params: Params, inputs: Any) -> jax.Array:
    return embed(network, params, inputs)[:, 0]


def padded(values: np.ndarray, rows: int) -> np.ndarray:
    """`values`, then zeros up to `rows`."""
    return np.concatenate([values, np.zeros(rows - len(values), values.dtype)])


def read_batch(rows: Rows, shape: tuple[int, ...], indices: np.ndarray, size: int) -> tuple[Any, np.ndarray]:
    """The network's inputs and window counts for these texts, as `size` rows."""
    return rows.take(indices, (size, *shape[1:])), padded(rows.sizes[indices, 0].astype(np.int32), size)


def _budget(devices: Devices) -> int:
    return _WINDOWS_PER_BATCH.get(jax.default_backend(), _WINDOWS_PER_ACCELERATOR_BATCH) * devices.count


def score(
    network: Network, params: Params, parts: Iterable[Rows], total: int, wanted: Sequence[str], devices: Devices
) -> Arrays:
    """The `wanted` outputs of `_forward` for the `total` texts in `parts`, in order. `shares` are `_entries`."""
    k, m = network.config.n_prototypes, network.config.components
    shapes = {"logits": (network.n_classes,), "shares": ()} | dict.fromkeys(("first", "last", "strength"), (m, k))
    results = {name: np.empty((total, *shapes.get(name, (k,))), _TYPES.get(name, np.float32)) for name in wanted}

    def launched() -> Iterator[tuple[np.ndarray, dict[str, jax.Array]]]:
        offset = 0
        for rows in parts:
            for indices, shape in plan_scoring(rows.sizes, _budget(devices), devices.count):
                inputs, counts = devices.load(indices, shape[0], functools.partial(read_batch, rows, shape))
                output = _forward(network, params, inputs, counts, not {"logits", "scores"}.issuperset(wanted))
                yield offset + indices, {name: output[name] for name in wanted}
            offset += len(rows.sizes)

    def collect(indices: np.ndarray, output: dict[str, jax.Array]) -> None:
        for name, values in devices.fetch(output).items():
            if name == "shares":
                for index, shares, curve in zip(indices, *values, strict=False):
                    results[name][index] = _entries(shares, curve)
            else:
                results[name][indices] = values[: len(indices)]

    # The device works on earlier batches while the host prepares the next.
    in_flight: collections.deque[tuple[np.ndarray, dict[str, jax.Array]]] = collections.deque()
    for batch in launched():
        in_flight.append(batch)
        if len(in_flight) > (_BATCHES_OF_SHARES_IN_FLIGHT if "shares" in wanted else _BATCHES_IN_FLIGHT):
            collect(*in_flight.popleft())
    for batch in in_flight:
        collect(*batch)
    return results


def phrase_shape(phrases: Rows, rows: int) -> tuple[int, ...]:
    """The shape of a batch of single-window rows."""
    return (rows, *np.maximum(phrases.sizes.max(axis=0), 1).tolist())


def embed_phrases(network: Network, params: Params, phrases: Rows, devices: Devices) -> np.ndarray:
    """Each phrase's unit vector in the prototypes' space."""
    shape = phrase_shape(phrases, min(int(bucket(np.array(len(phrases.sizes)))), 512) * devices.count)
    vectors = np.empty((len(phrases.sizes), network.dim), np.float32)
    for start in range(0, len(vectors), shape[0]):
        indices = np.arange(start, min(start + shape[0], len(vectors)))
        inputs, _ = devices.load(indices, shape[0], functools.partial(read_batch, phrases, shape))
        vectors[indices] = devices.fetch(_embed_first(network, params, inputs))[: len(indices)]
    return vectors
