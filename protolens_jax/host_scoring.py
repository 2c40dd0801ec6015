"""`scoring.score` on a CPU for the built-in network whose prototypes compete, through `model/sparse.py`."""

import functools
import itertools
from collections.abc import Sequence

import jax
import numpy as np

from protolens_jax.devices import COMPILER_OPTIONS, check_not_forked
from protolens_jax.encoders.student import StudentRows
from protolens_jax.encoders.vectors import VectorRows
from protolens_jax.heads.base import Head
from protolens_jax.model import sparse
from protolens_jax.model.network import Network, Params, embed
from protolens_jax.scoring import Arrays, empty_outputs, padded
from protolens_jax.text.ragged import longest_first, split

OUTPUTS = {"logits", "scores", "similarity", "closest", "closeness", "shares"}
_COSINES_PER_BLOCK = 600_000
_ADAPTED_ROWS = 64

_embed = jax.jit(embed, static_argnums=0, compiler_options=COMPILER_OPTIONS)


def is_plain(network: Network) -> bool:
    return type(network) is Network and network.config.competes and network.similarity_fn is None


def _closest(cosines: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each text and column, the highest cosine and its window. Each step takes all texts one window further."""
    order, counts = longest_first(np.diff(edges))
    best, places = (
        np.zeros((len(order), cosines.shape[1]), kind) for kind in (np.float32, np.min_scalar_type(len(counts)))
    )
    best[: sum(counts[:1])] = -2.0
    for step, count in enumerate(counts):
        row = cosines.take(edges[order[:count]] + step, 0)
        np.maximum(places[:count], (row > best[:count]) * places.dtype.type(step), out=places[:count])
        np.maximum(best[:count], row, out=best[:count])
    back = np.argsort(order)
    return best[back], places[back]


class HostScorer:
    def __init__(self, network: Network, params: Params, head: Head) -> None:
        self._network, self._params, self._head = network, params, head
        self._members = sparse.by_class(params["owners"])
        self._columns = np.unique(self._members, return_index=True)[1]
        prototypes = params["prototypes"][self._members.ravel()]
        self._prototypes = (prototypes / np.sqrt(np.square(prototypes).sum(axis=1, keepdims=True) + 1e-12)).T
        self._in_basis: np.ndarray | None = None

    @functools.cached_property
    def _on_device(self) -> Params:
        params: Params = jax.device_put(self._params)
        return params

    def _cosines(self, rows: VectorRows, first: int, stop: int) -> np.ndarray:
        flat = rows.flat(first, stop)
        if isinstance(rows, StudentRows):
            if self._in_basis is None:
                self._in_basis = rows.basis @ self._prototypes
            return flat @ self._in_basis
        check_not_forked()
        # One shape, so that there is one compilation and a window's vector does not depend on its batch.
        blocks = padded(flat, len(flat) // _ADAPTED_ROWS * _ADAPTED_ROWS + _ADAPTED_ROWS).astype(np.float32)
        blocks = blocks.reshape(-1, 1, _ADAPTED_ROWS, flat.shape[1])
        adapted = [_embed(self._network, self._on_device, block) for block in blocks]
        return np.concatenate(adapted, axis=1)[0, : len(flat)] @ self._prototypes

    def _block(self, cosines: np.ndarray, edges: np.ndarray, wanted: Sequence[str]) -> dict[str, object]:
        network, config, counts = self._network, self._network.config, np.diff(edges)
        found = sparse.matches(cosines, self._members, counts, config.match_threshold)
        if network.several_labels:
            shares = sparse.best_shares(found, self._params["owners"], config.match_threshold)
        else:
            shares = sparse.nearest_shares(found, self._params["mixture"], config, network.n_classes)
        cells, size = found.texts * config.n_prototypes + found.prototypes, len(counts) * config.n_prototypes
        scores = np.bincount(cells, shares, size).astype(np.float32).reshape(len(counts), -1)
        outputs: dict[str, object] = {"scores": scores, "logits": self._head.logits(scores)}
        if "similarity" in wanted or "closest" in wanted:
            outputs["similarity"], outputs["closest"] = (x.take(self._columns, 1) for x in _closest(cosines, edges))
        if "closeness" in wanted:
            outputs["closeness"] = np.fromiter(split(cosines.max(axis=1), edges), object)
        if "shares" in wanted:
            (texts, windows, prototypes, near), shares = (x[shares != 0] for x in found), shares[shares != 0]
            columns = ((windows - edges[texts]).astype(np.int32), prototypes.astype(np.int16), shares, near)
            bounds = np.searchsorted(texts, np.arange(len(edges)))
            outputs["shares"] = np.fromiter(zip(*(split(x, bounds) for x in columns), strict=True), object)
        return outputs

    def score(self, rows: VectorRows, wanted: Sequence[str]) -> Arrays:
        results, edges = empty_outputs(self._network, len(rows.sizes), wanted), rows.edges
        blocks = (edges[:-1] + np.arange(len(rows.sizes))) * self._members.size // _COSINES_PER_BLOCK
        for first, stop in itertools.pairwise([*np.unique(blocks, return_index=True)[1].tolist(), len(blocks)]):
            outputs = self._block(self._cosines(rows, first, stop), edges[first : stop + 1] - edges[first], wanted)
            for name in wanted:
                results[name][first:stop] = outputs[name]
        return results
