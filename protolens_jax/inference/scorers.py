"""Run any network over many texts: in JAX, in padded batches on all devices, or the default one in NumPy."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from protolens_jax.data.batches import Planned, bucket, plan_scoring
from protolens_jax.data.devices import COMPILER_OPTIONS, Devices
from protolens_jax.data.token_batches import plan_scoring_of_tokens
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.rows import Rows
from protolens_jax.encoders.transformer import Transformer
from protolens_jax.model.base import BaseNetwork
from protolens_jax.model.forward import apply_with_inner, embed
from protolens_jax.model.similarity import closest_windows
from protolens_jax.runtime.abandoning import stop_if_abandoned
from protolens_jax.runtime.heads import Head, Linear, LinearHead
from protolens_jax.runtime.matching import Matcher, MatchResult
from protolens_jax.runtime.prediction import Matches, Prediction
from protolens_jax.runtime.space import Space
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.chunks import chunks
from protolens_jax.text.ragged import padded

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
def _forward(network: BaseNetwork, detail: bool, params: Params, inputs: Any, counts: jax.Array) -> Any:
    output, inner = apply_with_inner(network, params, inputs, counts)
    if not detail:
        return output.scores
    extents = inner["extents"] if "extents" in inner else closest_windows(output.curve, counts)
    return output.scores, output.similarity, extents, inner["shares"], output.curve


@functools.partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _embed(network: BaseNetwork, params: Params, inputs: Any, counts: jax.Array) -> Any:
    return embed(network, params, inputs)


def read_batch(rows: Rows, shape: tuple[int, ...], indices: np.ndarray, size: int) -> tuple[Any, np.ndarray]:
    """The network's inputs and window counts for these texts, as `size` rows."""
    return rows.take(indices, (size, *shape[1:])), padded(rows.sizes[indices, 0].astype(np.int32), size)


def in_tokens(network: BaseNetwork, rows: Rows) -> bool:
    """Whether these rows are tokens for a transformer inside the network."""
    return isinstance(network.encoder, Transformer) and rows.sizes.shape[1] > 1


def phrase_shape(phrases: Rows, rows: int) -> tuple[int, ...]:
    """The shape of a batch of single-window rows."""
    return (rows, *phrases.sizes.max(axis=0, initial=1).tolist())


class Scorer(NamedTuple):
    """Runs a network in JAX, in padded batches. Its `params` are on `devices`."""

    network: BaseNetwork
    params: Params
    devices: Devices

    def _plan(self, rows: Rows) -> Iterator[Planned]:
        plan = plan_scoring_of_tokens if in_tokens(self.network, rows) else plan_scoring
        windows_per_device = _WINDOWS_PER_BATCH.get(jax.default_backend(), WINDOWS_PER_ACCELERATOR_BATCH)
        return plan(rows.sizes, windows_per_device * self.devices.count, self.devices.count)

    def _run(
        self, work: Callable[..., Any], rows: Rows, plan: Iterable[Planned], ahead: int
    ) -> Iterator[tuple[np.ndarray, Any]]:
        """Each batch's texts and results. The device works on earlier batches while the host prepares the next."""
        waiting: collections.deque[tuple[np.ndarray, Any]] = collections.deque()

        def fetch_oldest() -> tuple[np.ndarray, Any]:
            stop_if_abandoned()
            indices, results = waiting.popleft()
            return indices, jax.tree.map(lambda array: array[: len(indices)], self.devices.fetch(results))

        for indices, shape in plan:
            stop_if_abandoned()
            batch = self.devices.load(indices, shape[0], functools.partial(read_batch, rows, shape))
            waiting.append((indices, work(self.params, *batch)))
            if len(waiting) > ahead:
                yield fetch_oldest()
        while waiting:
            yield fetch_oldest()

    def scores(self, rows: Rows) -> np.ndarray:
        """Give the prototypes' scores, [N, K]."""
        scores = np.empty((len(rows.sizes), self.network.config.n_prototypes), np.float32)
        work = functools.partial(_forward, self.network, False)
        for indices, batch_scores in self._run(work, rows, self._plan(rows), _BATCHES_IN_FLIGHT):
            scores[indices] = batch_scores
        return scores

    def predictions(self, rows: Rows, head: Head, reader: str) -> Iterator[tuple[np.ndarray, Prediction]]:
        """Yield some of the texts at a time, in any order: their places, and their prediction with no offsets."""
        work = functools.partial(_forward, self.network, True)
        for indices, results in self._run(work, rows, self._plan(rows), _BATCHES_OF_SHARES_IN_FLIGHT):
            scores, similarity, extents, shares, curve = results
            counts = rows.sizes[indices, 0]
            places = np.flatnonzero(shares != 0)
            texts, windows, prototypes = np.unravel_index(places, shares.shape)
            matches = Matches(
                texts=texts,
                windows=windows.astype(np.int32),
                prototypes=prototypes.astype(np.int16),
                cosines=curve.ravel()[places],
                shares=shares.ravel()[places],
            )
            closeness = curve.max(axis=2)[np.arange(curve.shape[1]) < counts[:, None]]
            matched = MatchResult(matches, scores, closeness, similarity, extents)
            yield indices, matched.as_prediction(head, reader, counts)

    def embed_phrases(self, phrases: Rows) -> np.ndarray:
        """Each phrase's unit vector in the prototypes' space."""
        count = len(phrases.sizes)
        if in_tokens(self.network, phrases):
            plan = self._plan(phrases)
        else:
            size = min(int(bucket(np.array(count))), 512) * self.devices.count
            shape = phrase_shape(phrases, size)
            plan = (Planned(np.arange(start, min(start + size, count)), shape) for start in range(0, count, size))
        vectors = np.empty((count, self.network.width), np.float32)
        for indices, batch in self._run(functools.partial(_embed, self.network), phrases, plan, 1):
            vectors[indices] = batch[:, 0]
        return vectors

    def embed_windows(self, rows: Rows) -> list[np.ndarray]:
        """For each text, its windows' unit vectors, [T, D]."""
        by_text: dict[int, np.ndarray] = {}
        for indices, batch in self._run(functools.partial(_embed, self.network), rows, self._plan(rows), 1):
            for index, vectors in zip(indices.tolist(), batch, strict=True):
                by_text[index] = vectors[: rows.sizes[index, 0]].copy()
        return [by_text[index] for index in range(len(by_text))]


def flat_blocks(rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of texts whose batches are embeddings: their places, and their windows' embeddings end to end."""
    counts = rows.sizes[:, 0].tolist()
    for block in chunks(range(len(counts)), _WINDOWS_PER_BLOCK, _WINDOWS_PER_BLOCK, counts.__getitem__):
        batches_of_one = [rows.take(np.array([at]), (1, counts[at])) for at in block]
        yield np.array(block), np.concatenate(batches_of_one, axis=1)[0]


class HostScorer(NamedTuple):
    """A `Scorer` for the default network on embeddings. It runs in NumPy, so nothing is compiled or padded."""

    params: Params
    matcher: Matcher

    def predictions(self, rows: Rows, head: Head, reader: str) -> Iterator[tuple[np.ndarray, Prediction]]:
        """Yield some of the texts at a time: their places, and their prediction with no detail and no offsets."""
        for indices, embeddings in flat_blocks(rows):
            counts = rows.sizes[indices, 0]
            vectors = Space().place(embeddings, self.params)
            matched = self.matcher(vectors, np.append(0, np.cumsum(counts)), detail=False)
            yield indices, matched.as_prediction(head, reader, counts)

    def scores(self, rows: Rows) -> np.ndarray:
        predictions = self.predictions(rows, LinearHead(Linear.of(self.params)), "")
        no_scores = np.empty((0, len(self.params["owners"])), np.float32)
        return np.concatenate([no_scores, *(prediction.scores for _, prediction in predictions)])

    def embed_phrases(self, phrases: Rows) -> np.ndarray:
        return np.concatenate([Space().place(embeddings, self.params) for _, embeddings in flat_blocks(phrases)])


def predict_rows(
    scorer: Scorer | HostScorer, encoder: Encoder, texts: Sequence[str], rows: Rows, head: Head
) -> Prediction:
    """Predict for `texts`, of which `rows` are what `encoder` has read."""
    places, parts = zip(*scorer.predictions(rows, head, encoder.reader), strict=True)
    found = Prediction.joined(parts).take(np.argsort(np.concatenate(places)))
    return found._replace(offsets=window_offsets(encoder, texts, rows))


def window_offsets(encoder: Encoder, texts: Sequence[str], rows: Rows) -> np.ndarray:
    """Give the offsets of all the texts' windows, [W, 2]. They are cut again unless their `rows` have kept them."""
    if rows.offsets is not None:
        return rows.offsets
    return np.concatenate([np.empty((0, 2), np.intp), *encoder.offsets(texts)])
