"""One device, four devices and two processes agree."""

import json
import socket

import jax
import numpy as np
import optax
import pytest
from jax.experimental import multihost_utils
from numpy.testing import assert_allclose
from synthetic import finish, planted

from protolens_jax import ProtoLensClassifier
from protolens_jax import functional as pl
from protolens_jax.cli.train_script import train_main
from protolens_jax.config.settings import AlignConfig
from protolens_jax.data.devices import Devices
from protolens_jax.runs import cluster
from protolens_jax.training.alignment import align_on_devices


def train_in_turn(arguments):
    """Gloo waits only 30 seconds for a first collective, so none may come before the processes have met."""
    meetings = []
    exchange = cluster._exchange
    gather = multihost_utils.process_allgather

    def meet(*values):
        meetings.append(exchange(*values))
        return meetings[-1]

    def gather_if_met(*values, **options):
        assert meetings, "A collective came before the processes had met."
        return gather(*values, **options)

    cluster._exchange = meet
    multihost_utils.process_allgather = gather_if_met
    return train_main(arguments)


def one_step():
    rng, devices = np.random.default_rng(0), Devices()
    rows = -(-13 // devices.count) * devices.count
    real = (rng.normal(size=(13, 16, 8)), rng.integers(1, 17, 13), rng.integers(0, 2, 13), np.ones(13))
    batch = pl.Batch(*(np.pad(x, [(0, rows - 13)] + [(0, 0)] * (x.ndim - 1)) for x in real))
    network, optimizer = pl.Network(pl.ModelConfig(n_prototypes=11), 2, 8), optax.sgd(1.0)
    params = jax.jit(pl.init, static_argnums=0)(network, jax.random.key(0), *batch[:2])
    state = devices.replicate(pl.init_state(params, optimizer, jax.random.key(1)))
    after, terms = pl.train_step(pl.Objective(network), optimizer, state, jax.device_put(batch, devices.by_row))
    gradients = jax.tree.leaves(jax.tree.map(np.subtract, state.params, after.params))
    aligned = align_on_devices(np.asarray(params["prototypes"]), real[0].reshape(-1, 8), AlignConfig())
    flat = np.concatenate([gradient.ravel() for gradient in gradients])
    return {
        "devices": devices.count,
        "loss": float(terms["loss"]),
        "gradients": flat.tolist(),
        "aligned": aligned.tolist(),
    }


def print_one_step():
    print(json.dumps(one_step()))


def test_a_step_and_an_alignment_agree_on_one_and_four_devices(forked):
    started = [forked(print_one_step, devices=count) for count in (1, 4)]
    one, four = (json.loads(finish(process).splitlines()[-1]) for process in started)
    assert (one["devices"], four["devices"], len(four["aligned"])) == (1, 4, 11)
    for name in ("loss", "gradients", "aligned"):
        assert_allclose(four[name], one[name], atol=1e-5)


@pytest.mark.parametrize("changes", [{}, {"encoder__fine_tune": True, "model__n_prototypes": 8}])
def test_two_processes_of_two_devices_agree_with_one(flags, forked, tmp_path, changes):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # A cache would round the embeddings. Each step's exchange over loopback is slow, so there are few.
    shared = {"train__epochs": 2, "train__batch_size": 72, "encoder__mode": "streaming", **changes}
    joining = {
        "distributed__enabled": True,
        "distributed__coordinator": f"127.0.0.1:{port}",
        "distributed__processes": 2,
    }
    started = [
        forked(train_in_turn, flags(tmp_path / "two", **shared, **joining, distributed__rank=rank), devices=2)
        for rank in range(2)
    ]
    first, second = map(finish, started)
    assert "on 4 cpu device(s)" in first
    assert "accuracy" not in second
    assert train_main(flags(tmp_path / "one", **shared)) == 0
    texts = planted(30, seed=5)[0]
    one, two = (ProtoLensClassifier.load(tmp_path / name / "model").predict_proba(texts) for name in ("one", "two"))
    assert_allclose(two, one, atol=2e-3)
    one, two = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("one", "two"))
    assert two["test"]["confusion_matrix"] == one["test"]["confusion_matrix"]
    assert two["history"][0]["loss"] == pytest.approx(one["history"][0]["loss"], abs=1e-4)
