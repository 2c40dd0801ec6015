"""The host's sparse arithmetic is the network's."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from protolens_jax import functional as pl
from protolens_jax.devices import Devices
from protolens_jax.encoders.vectors import VectorRows
from protolens_jax.heads.base import Linear
from protolens_jax.heads.linear import LinearHead
from protolens_jax.host_scoring import OUTPUTS, HostScorer
from protolens_jax.scoring import Scorer, score
from protolens_jax.targets.one_label import ONE_LABEL


@pytest.mark.parametrize(("several", "shape"), [(False, {}), (False, {"ramp": 2.0, "max_width": 1.5}), (True, {})])
def test_every_output_agrees(several, shape):
    rng, counts = np.random.default_rng(0), [0, 1, 8, 5, 0, 8, 7, 3]
    network = pl.Network(pl.ModelConfig(n_prototypes=7, **shape), 4, 4, several_labels=several)
    params = jax.jit(pl.init, static_argnums=0)(network, jax.random.key(0), np.ones((1, 1, 4)), np.ones(1, int))
    params = jax.tree.map(lambda x: np.asarray(x) + rng.normal(0, 0.3, x.shape).astype("f4"), params)
    params["owners"] = np.eye(4, dtype="f4")[[3, 0, 0, 1, 3, 3, 0]]  # Uneven, and one class has none.
    vectors = rng.normal(size=(32, 4)).astype("f4").cumsum(axis=0)  # Neighbours are alike, so spans grow.
    rows, head, names = VectorRows(vectors, np.arange(32), counts), LinearHead(Linear.of(params)), sorted(OUTPUTS)
    ours = HostScorer(network, params, head).score(rows, names)
    theirs = score(Scorer(network, ONE_LABEL, params, Devices(), head), [rows], 8, names)
    assert theirs["scores"].any(axis=1).sum() >= 5
    for name in ("logits", "scores", "similarity", "closest"):
        assert_allclose(ours[name], theirs[name], atol=1e-4)
    for row, count in enumerate(counts):
        assert_allclose(ours["closeness"][row], theirs["closeness"][row][:count], atol=1e-5)
        (a, b), order = (found["shares"][row] for found in (ours, theirs)), np.lexsort(ours["shares"][row][1::-1])
        assert_array_equal([a[0][order], a[1][order]], b[:2])
        assert_allclose([a[2][order], a[3][order]], b[2:], atol=1e-4)
