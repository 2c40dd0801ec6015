"""Run the network over many texts, in padded batches on all devices."""

import collections
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from protolens_jax.data.batches import Planned, bucket, plan_scoring
from protolens_jax.data.token_batches import plan_scoring_of_tokens
from protolens_jax.devices import COMPILER_OPTIONS, Devices
from protolens_jax.encoders.protocol import Rows
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.heads.base import Head
from protolens_jax.model.network import Network, Params, apply_with_inner, embed
from protolens_jax.model.released.scores import component_extents
from protolens_jax.model.similarity import closest_windows
from protolens_jax.targets.base import Targets

Arrays = dict[str, np.ndarray]

_WINDOWS_PER_BATCH = {"cpu": 4096}
WINDOWS_PER_ACCELERATOR_BATCH = 16_384
_BATCHES_IN_FLIGHT, _BATCHES_OF_SHARES_IN_FLIGHT = 32, 4
_TYPES: dict[str, Any] = {
    "extents": np.int32,
    "closest": np.int32,
    "credited": bool,
    "shares": object,
    "closeness": object,
}


def _credited(shares: jax.Array, direction: jax.Array, kernel: jax.Array) -> jax.Array:
    """[B, K]: whether a prototype gives some window most of its support, for the label or against it."""
    supports = shares * (direction @ kernel.T)[:, None]
    along = supports * jnp.sign(supports.sum(axis=-1, keepdims=True))
    return ((along == along.max(axis=-1, keepdims=True)) & (along > 0)).any(axis=1)


@functools.partial(jax.jit, static_argnums=(0, 1, 5), compiler_options=COMPILER_OPTIONS)
def _forward(
    network: Network, targets: Targets, params: Params, inputs: Any, counts: jax.Array, detail: bool
) -> dict[str, Any]:
    output, inner = apply_with_inner(network, params, inputs, counts)
    answers: dict[str, Any] = {"logits": output.logits, "scores": output.scores}
    if not detail:
        return answers
    answers |= {
        "similarity": output.similarity,
        "closeness": output.curve.max(axis=2),
        "shares": (inner["shares"], output.curve),
        "credited": _credited(inner["shares"], targets.direction(output.logits), params["head"]["kernel"]),
    }
    if network.config.competes:
        return answers | {"closest": closest_windows(output.curve, counts)}
    return answers | {"extents": component_extents(network.config, output.curve, output.mixture, counts)}


def _entries(shares: np.ndarray, curve: np.ndarray) -> tuple[np.ndarray, ...]:
    """One text's shares, [T, K], that are not zero: the window, prototype, share and cosine of each."""
    places = np.flatnonzero(shares != 0)
    windows, prototypes = np.divmod(places, shares.shape[1])
    return windows.astype(np.int32), prototypes.astype(np.int16), shares.ravel()[places], curve.ravel()[places]


_embed = jax.jit(embed, static_argnums=0, compiler_options=COMPILER_OPTIONS)


def padded(values: np.ndarray, rows: int) -> np.ndarray:
    """`values`, then zeros up to `rows`."""
    return np.concatenate([values, np.zeros((rows - len(values), *values.shape[1:]), values.dtype)])


def read_batch(rows: Rows, shape: tuple[int, ...], indices: np.ndarray, size: int) -> tuple[Any, np.ndarray]:
    """The network's inputs and window counts for these texts, as `size` rows."""
    return rows.take(indices, (size, *shape[1:])), padded(rows.sizes[indices, 0].astype(np.int32), size)


def in_tokens(network: Network, rows: Rows) -> bool:
    """Whether these rows are tokens for a transformer inside the network."""
    return isinstance(network.encoder, Transformer) and rows.sizes.shape[1] > 1


class Scorer(NamedTuple):
    """A network whose `params` are on `devices`. Without a `head`, the logits are the network's own."""

    network: Network
    targets: Targets
    params: Params
    devices: Devices
    head: Head | None = None


def _plan(scorer: Scorer, rows: Rows) -> Iterator[Planned]:
    plan, count = plan_scoring_of_tokens if in_tokens(scorer.network, rows) else plan_scoring, scorer.devices.count
    return plan(rows.sizes, _WINDOWS_PER_BATCH.get(jax.default_backend(), WINDOWS_PER_ACCELERATOR_BATCH) * count, count)


def empty_outputs(network: Network, total: int, wanted: Iterable[str]) -> Arrays:
    k, m = network.config.n_prototypes, network.config.components
    shapes = {"logits": (network.n_classes,), "shares": (), "closeness": (), "extents": (m, k, 2)}
    return {name: np.empty((total, *shapes.get(name, (k,))), _TYPES.get(name, np.float32)) for name in wanted}


def score(scorer: Scorer, parts: Iterable[Rows], total: int, wanted: Sequence[str]) -> Arrays:
    """The `wanted` outputs of `_forward` for the `total` texts in `parts`, in order. `shares` are `_entries`.

    `closeness` is, for each text, each window's highest cosine with a prototype, and then padding.
    """
    network, targets, params, devices, head = scorer
    fetched = {"scores" if head and name == "logits" else name for name in wanted}
    results = empty_outputs(network, total, wanted)

    def launched() -> Iterator[tuple[np.ndarray, dict[str, jax.Array]]]:
        offset = 0
        for rows in parts:
            for indices, shape in _plan(scorer, rows):
                inputs, counts = devices.load(indices, shape[0], functools.partial(read_batch, rows, shape))
                output = _forward(network, targets, params, inputs, counts, not {"logits", "scores"}.issuperset(wanted))
                yield offset + indices, {name: output[name] for name in fetched}
            offset += len(rows.sizes)

    def collect(indices: np.ndarray, output: dict[str, jax.Array]) -> None:
        found = devices.fetch(output)
        for name in wanted:
            if name == "shares":
                for index, shares, curve in zip(indices, *found[name], strict=False):
                    results[name][index] = _entries(shares, curve)
            elif name == "closeness":
                for index, cosines in zip(indices, found[name], strict=False):
                    results[name][index] = cosines
            elif name == "logits" and head:
                results[name][indices] = head.logits(found["scores"][: len(indices)])
            else:
                results[name][indices] = found[name][: len(indices)]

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


def _plan_phrases(scorer: Scorer, phrases: Rows) -> Iterable[Planned]:
    if in_tokens(scorer.network, phrases):
        return _plan(scorer, phrases)
    indices = np.arange(len(phrases.sizes))
    shape = phrase_shape(phrases, min(int(bucket(np.array(len(indices)))), 512) * scorer.devices.count)
    return (Planned(indices[start : start + shape[0]], shape) for start in range(0, len(indices), shape[0]))


def embed_phrases(scorer: Scorer, phrases: Rows) -> np.ndarray:
    """Each phrase's unit vector in the prototypes' space."""
    network, _, params, devices, _ = scorer
    vectors = np.empty((len(phrases.sizes), network.dim), np.float32)
    for indices, shape in _plan_phrases(scorer, phrases):
        inputs, _ = devices.load(indices, shape[0], functools.partial(read_batch, phrases, shape))
        vectors[indices] = devices.fetch(_embed(network, params, inputs))[: len(indices), 0]
    return vectors


def embed_windows(scorer: Scorer, rows: Rows) -> list[np.ndarray]:
    """For each text, its windows' unit vectors, [T, D]."""
    network, _, params, devices, _ = scorer
    found = {}
    for indices, shape in _plan(scorer, rows):
        inputs, _ = devices.load(indices, shape[0], functools.partial(read_batch, rows, shape))
        for index, vectors in zip(indices.tolist(), devices.fetch(_embed(network, params, inputs)), strict=False):
            found[index] = vectors[: rows.sizes[index, 0]].copy()
    return [found[index] for index in range(len(found))]
