"""Run any network over many texts, in padded batches on all devices."""

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from protolens_jax.config import Config
from protolens_jax.data.batches import Planned, bucket, plan_scoring, plan_scoring_of_tokens
from protolens_jax.data.devices import COMPILER_OPTIONS, Devices
from protolens_jax.encoders.base import Encoder, Rows
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.model.network import Network, apply_with_inner, closest_windows, embed
from protolens_jax.runtime.abandoning import stop_if_abandoned
from protolens_jax.runtime.heads import Head, Linear, LinearHead
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.predictor import Predictor
from protolens_jax.runtime.records import EmbeddedWindows
from protolens_jax.runtime.score import Matcher, Matches, MatchResult, Prediction, Space
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.ragged import chunks, padded, split

_WINDOWS_PER_BATCH = {"cpu": 4096}
"""On a CPU, a batch has about this many windows, so that its arrays stay small."""
WINDOWS_PER_ACCELERATOR_BATCH = 16_384
"""An accelerator needs larger batches to be kept busy."""
_WINDOWS_PER_BLOCK = 4096
"""NumPy scores this many windows at a time, which bounds its memory."""
_BATCHES_IN_FLIGHT = 32
"""The host runs this many batches ahead of the device."""
_BATCHES_OF_SHARES_IN_FLIGHT = 4
"""It runs fewer ahead where each window's shares are fetched, since those are large."""


@functools.partial(jax.jit, static_argnums=(0, 1), compiler_options=COMPILER_OPTIONS)
def _forward(network: Network, detail: bool, params: Params, inputs: Any, counts: jax.Array) -> Any:
    output, inner = apply_with_inner(network, params, inputs, counts)
    if not detail:
        return output.scores
    extents = inner["extents"] if "extents" in inner else closest_windows(output.curve, counts)
    return output.scores, output.similarity, extents, inner["shares"], output.curve


@functools.partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _embed(network: Network, params: Params, inputs: Any, counts: jax.Array) -> Any:
    return embed(network, params, inputs)


def read_batch(rows: Rows, shape: tuple[int, ...], indices: np.ndarray, size: int) -> tuple[Any, np.ndarray]:
    """The network's inputs and window counts for these texts, as `size` rows."""
    return rows.take(indices, (size, *shape[1:])), padded(rows.sizes[indices, 0].astype(np.int32), size)


def in_tokens(network: Network, rows: Rows) -> bool:
    """Whether these rows are tokens for a transformer inside the network."""
    return isinstance(network.encoder, Transformer) and rows.sizes.shape[1] > 1


def phrase_shape(phrases: Rows, rows: int) -> tuple[int, ...]:
    """The shape of a batch of single-window rows."""
    return (rows, *phrases.sizes.max(axis=0, initial=1).tolist())


class Scorer(NamedTuple):
    """Runs a network in JAX, in padded batches. Its `params` are on `devices`."""

    network: Network
    params: Params
    devices: Devices

    def _plan(self, rows: Rows) -> Iterator[Planned]:
        plan, count = plan_scoring_of_tokens if in_tokens(self.network, rows) else plan_scoring, self.devices.count
        return plan(
            rows.sizes, _WINDOWS_PER_BATCH.get(jax.default_backend(), WINDOWS_PER_ACCELERATOR_BATCH) * count, count
        )

    def _run(
        self, work: Callable[..., Any], rows: Rows, plan: Iterable[Planned], ahead: int
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Each batch's texts and results. The device works on earlier batches while the host prepares the next."""
        waiting: collections.deque[tuple[np.ndarray, Any]] = collections.deque()
        for planned in itertools.chain(plan, [None]):
            stop_if_abandoned()
            if planned is not None:
                indices, shape = planned
                batch = self.devices.load(indices, shape[0], functools.partial(read_batch, rows, shape))
                waiting.append((indices, work(self.params, *batch)))
            while len(waiting) > (0 if planned is None else ahead):
                indices, found = waiting.popleft()
                yield indices, jax.tree.map(operator.itemgetter(slice(len(indices))), self.devices.fetch(found))

    def scores(self, rows: Rows) -> np.ndarray:
        """Give the prototypes' scores, [N, K]."""
        scores = np.empty((len(rows.sizes), self.network.config.n_prototypes), np.float32)
        for indices, found in self._run(
            functools.partial(_forward, self.network, False), rows, self._plan(rows), _BATCHES_IN_FLIGHT
        ):
            scores[indices] = found
        return scores

    def predictions(self, rows: Rows, head: Head, reader: str) -> Iterator[tuple[np.ndarray, Prediction]]:
        """Yield some of the texts at a time, in any order: their places, and their prediction with no offsets."""
        work = functools.partial(_forward, self.network, True)
        for indices, (scores, similarity, extents, shares, curve) in self._run(
            work, rows, self._plan(rows), _BATCHES_OF_SHARES_IN_FLIGHT
        ):
            counts, places = rows.sizes[indices, 0], np.flatnonzero(shares != 0)
            texts, windows, prototypes = np.unravel_index(places, shares.shape)
            matches = Matches(
                texts,
                windows.astype(np.int32),
                prototypes.astype(np.int16),
                curve.ravel()[places],
                shares.ravel()[places],
            )
            closeness = curve.max(axis=2)[np.arange(curve.shape[1]) < counts[:, None]]
            yield (
                indices,
                MatchResult(matches, scores, closeness, similarity, extents).as_prediction(head, reader, counts),
            )

    def embed_phrases(self, phrases: Rows) -> np.ndarray:
        """Each phrase's unit vector in the prototypes' space."""
        indices, vectors = np.arange(len(phrases.sizes)), np.empty((len(phrases.sizes), self.network.width), np.float32)
        shape = phrase_shape(phrases, min(int(bucket(np.array(len(indices)))), 512) * self.devices.count)
        even = (Planned(indices[start : start + shape[0]], shape) for start in range(0, len(indices), shape[0]))
        plan = self._plan(phrases) if in_tokens(self.network, phrases) else even
        for some, found in self._run(functools.partial(_embed, self.network), phrases, plan, 1):
            vectors[some] = found[:, 0]
        return vectors

    def embed_windows(self, rows: Rows) -> list[np.ndarray]:
        """For each text, its windows' unit vectors, [T, D]."""
        found: dict[int, np.ndarray] = {}
        for indices, batch in self._run(functools.partial(_embed, self.network), rows, self._plan(rows), 1):
            found |= {at: x[: rows.sizes[at, 0]].copy() for at, x in zip(indices.tolist(), batch, strict=True)}
        return [found[index] for index in range(len(found))]


def flat_blocks(rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of texts whose batches are embeddings: their places, and their windows' embeddings end to end."""
    counts = rows.sizes[:, 0].tolist()
    for block in chunks(range(len(counts)), _WINDOWS_PER_BLOCK, _WINDOWS_PER_BLOCK, counts.__getitem__):
        yield np.array(block), np.concatenate([rows.take(np.array([at]), (1, counts[at]))[0] for at in block])


class HostScorer(NamedTuple):
    """A `Scorer` for the default network on embeddings. It runs in NumPy, so nothing is compiled or padded."""

    params: Params
    matcher: Matcher

    def predictions(self, rows: Rows, head: Head, reader: str) -> Iterator[tuple[np.ndarray, Prediction]]:
        """Yield some of the texts at a time: their places, and their prediction with no detail and no offsets."""
        for indices, embeddings in flat_blocks(rows):
            counts, vectors = rows.sizes[indices, 0], Space().place(embeddings, self.params)
            matched = self.matcher(vectors, np.append(0, np.cumsum(counts)), detail=False)
            yield indices, matched.as_prediction(head, reader, counts)

    def scores(self, rows: Rows) -> np.ndarray:
        found = self.predictions(rows, LinearHead(Linear.of(self.params)), "")
        return np.concatenate([np.empty((0, len(self.params["owners"])), "f4"), *(part.scores for _, part in found)])

    def embed_phrases(self, phrases: Rows) -> np.ndarray:
        return np.concatenate([Space().place(embeddings, self.params) for _, embeddings in flat_blocks(phrases)])


def predict_rows(
    scorer: Scorer | HostScorer, encoder: Encoder, texts: Sequence[str], rows: Rows, head: Head
) -> Prediction:
    """Predict for `texts`, of which `rows` are what `encoder` has read."""
    places, parts = zip(*scorer.predictions(rows, head, encoder.reader), strict=True)
    found = Prediction.joined(parts).take(np.argsort(np.concatenate(places)))
    return found._replace(offsets=_offsets(encoder, texts, rows))


def _offsets(encoder: Encoder, texts: Sequence[str], rows: Rows) -> np.ndarray:
    return (
        np.concatenate([np.empty((0, 2), np.intp), *encoder.offsets(texts)]) if rows.offsets is None else rows.offsets
    )


def network_of(model: Model, encoder: Encoder) -> tuple[Network, Params]:
    """The Flax module of a finished model, and all the parameters that it takes."""
    network = model.extensions.build_network(
        Config.of(model.settings).model, len(model.prototypes), len(model.classes), encoder, model.targets
    )
    return network, model.params | ({} if encoder.module is None else {"encoder": encoder.params})


class NetworkPredictor(Predictor):
    """Predicts in JAX, for the networks and encoders that the runtime cannot run."""

    def __init__(self, model: Model, encoder: Encoder) -> None:
        super().__init__(model)
        self._encoder, self.reader = encoder, encoder.reader

    @functools.cached_property
    def _scorer(self) -> Scorer:
        (network, params), devices = network_of(self.model, self._encoder), Devices()
        return Scorer(network, devices.replicate(params), devices)

    def predict_chunk(self, texts: list[str], detail: int) -> Prediction:
        if not texts:
            return self.predict_chunk([""], detail).take(np.arange(0))
        found = predict_rows(self._scorer, self._encoder, texts, self._encoder.read(texts), self.model.head)
        if self.model.student is None:
            return found
        return found._replace(unknown=self.model.student.read(self.model.cutter.cut(texts))[1])

    def embed(self, phrases: Sequence[str]) -> np.ndarray:
        return self._scorer.embed_phrases(self._encoder.read_phrases(phrases))

    def embed_chunk(self, texts: list[str]) -> list[EmbeddedWindows]:
        rows = self._encoder.read(texts)
        offsets = split(_offsets(self._encoder, texts, rows), np.append(0, np.cumsum(rows.sizes[:, 0])))
        return list(map(EmbeddedWindows, offsets, self._scorer.embed_windows(rows)))
