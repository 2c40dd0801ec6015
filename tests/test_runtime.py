"""The runtime: it is the network's arithmetic, it picks the right reader, and it needs no heavy library."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from synthetic import TINY_BERT, finish, planted, write_csv

from protolens_jax import functional as pl
from protolens_jax.config.config import Config
from protolens_jax.data.devices import Devices
from protolens_jax.encoders.building import choose_safe_dtype
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.rows import vector_rows
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.inference.scorers import Scorer
from protolens_jax.runtime.heads import Linear, LinearHead
from protolens_jax.runtime.matching import Matcher
from protolens_jax.runtime.space import Space
from protolens_jax.runtime.targets import ONE_LABEL, SeveralLabels
from protolens_jax.text.cutter import Cutter

HEAVY = {"jax", "flax", "optax", "sklearn", "scipy", "pandas", "transformers"}
SHAPES = [(False, {}), (False, {"ramp": 2.0, "max_width": 1.5, "adapter": False}), (True, {})]
TEXTS = planted(40, seed=1)[0]


@pytest.mark.parametrize(("several", "shape"), SHAPES)
@given(seed=st.integers(0, 2**32 - 1), counts=st.lists(st.integers(0, 8), min_size=2, max_size=8))
def test_numpy_and_jax_agree(several, shape, transformer, seed, counts):
    rng, config = np.random.default_rng(seed), Config().updated({"model": {"n_prototypes": 7, **shape}})
    network = pl.Network(config.model, 4, 12, several_labels=several)
    params = jax.jit(pl.init, static_argnums=0)(network, jax.random.key(0), np.ones((1, 1, 12)), np.ones(1, int))
    constants = {name: np.float32(x * rng.uniform(0.8, 1.2)) for name, x in params["constants"].items()}
    params = jax.tree.map(lambda x: np.asarray(x) + rng.normal(0, 0.2, x.shape).astype("f4"), params)
    params["constants"] = constants
    vectors = rng.normal(size=(64, 12)).astype("f4").cumsum(axis=0)  # Neighbours are alike, so spans grow.
    params["owners"] = np.eye(4, dtype="f4")[[3, 0, 0, 1, 3, 3, 0]]  # Uneven, and one class has none.
    params["prototypes"] = Space().place(vectors[:7], params) + 0.2 * params["prototypes"]
    targets, rows = SeveralLabels() if several else ONE_LABEL, vector_rows(vectors, counts)
    model = dataclasses.replace(
        transformer._model, settings=config.flat(), params=params, classes=np.arange(4), targets=targets
    )
    ours = Matcher(model.params, model.settings, model.targets)(
        Space().place(vectors[: sum(counts)], params), np.cumsum([0, *counts]), detail=True
    )
    ((_, theirs),) = Scorer(network, params, Devices()).predictions(rows, LinearHead(Linear.of(params)), "")
    assert theirs.scores.any() or not sum(counts)
    for found, wanted in zip(
        ours[1:], (theirs.scores, theirs.closeness, theirs.similarity, theirs.extents), strict=True
    ):
        assert_allclose(found, wanted, atol=1e-4)
    order = np.lexsort(ours[0][2::-1])
    assert_allclose(np.array(ours[0])[:, order], np.array(theirs.matches), atol=1e-4)


def test_predicting_explaining_and_serving_import_no_heavy_library(saved, python, tmp_path):
    table = write_csv(tmp_path / "new.csv", zip(*planted(4), strict=True))
    code = (
        "import sys, pathlib; from protolens_jax.cli.main import main\n"
        "from protolens_jax.serve.app import create_app; from protolens_jax.storage.models import load_model\n"
        "assert main(['explain', sys.argv[1], '--text', 'a filthy broken sink']) == 0\n"
        "assert main(['predict', sys.argv[1], sys.argv[2], '--review', '--reasons=1']) == 0\n"
        "create_app(load_model(pathlib.Path(sys.argv[1])), 'model')\n"
        f"assert not (found := {HEAVY} & set(sys.modules)), found"
    )
    assert "resembles" in finish(python("-c", code, saved, table))


def test_close_calls_are_read_again_in_float32(transformer):
    model = transformer._model
    rounded = dataclasses.replace(model, encoder=dataclasses.replace(model.encoder, dtype="int8"), close_call=0.0)
    precise, rough = (predictor_of(one).logits(TEXTS) for one in (model, rounded))
    bar = float(np.median(margins := model.targets.margins(rough)))
    found = predictor_of(dataclasses.replace(rounded, close_call=bar)).logits(TEXTS)
    assert abs(precise - rough).max() > 1e-3
    assert_allclose(found, np.where((margins < bar)[:, None], precise, rough), atol=1e-4)


@pytest.mark.parametrize(("outlier", "dtype"), [(0, "int8"), (300, "float32")])
def test_int8_is_used_only_where_a_probe_finds_no_harm(outlier, dtype):
    pretrained = load_pretrained(TINY_BERT, dtype="int8")
    params = jax.tree.map(np.array, pretrained.params)
    params["layers"]["expand"]["bias"][:, 0] += outlier  # One huge activation leaves no steps for the others.
    params["layers"]["contract"]["kernel"][:, 0] *= not outlier
    source = VectorEncoder(Cutter(3), dataclasses.replace(pretrained, params=params))
    found, notices = choose_safe_dtype(Config().updated({"encoder.dtype": "int8"}), source, planted(240)[0])
    assert (found.dtype, len(notices)) == (dtype, outlier > 0)


def test_a_model_records_its_precision(transformer):
    assert transformer.info()["dtype"] == transformer._model.settings["encoder.dtype"] == "float32"
