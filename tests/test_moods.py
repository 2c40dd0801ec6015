"""When a classifier starts from the opinion reader, and what its labels can then change."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from protolens_jax.inference.networks import network_of
from protolens_jax.model.network import embed
from protolens_jax.reader.reader import WEIGHTS
from protolens_jax.runs.workdir import keep_reader, reader_of
from protolens_jax.runtime.moods import COMPLAINT, NEITHER, PRAISE, guide_leaning
from protolens_jax.runtime.score import Space, normalised
from protolens_jax.training.moods import GUIDANCE, Reading, moods_of_classes

READER = {name: np.array(value, np.float32) for name, value in GUIDANCE.items()}
READER["mlp_trust"] = np.array(0.5, np.float32)
READER["moods"] = np.eye(3, dtype=np.float32)[[COMPLAINT, PRAISE, NEITHER]]


def shares(n):
    return st.lists(st.floats(1e-6, 1), min_size=n, max_size=n).map(lambda x: np.array(x) / sum(x))


@given(shares(3), shares(8))
def test_a_guided_leaning_is_a_distribution(own, verdicts):
    leaning = guide_leaning(own, verdicts, READER)
    assert (leaning.sum(), leaning.min() >= 0) == (pytest.approx(1), True)


@given(shares(3))
def test_labels_cannot_reverse_plain_praise_or_make_evidence_of_a_fact(own):
    praise, fact = guide_leaning(own, np.array([[0.05, 0.05, 0.9, 0], [0.2, 0.7, 0.1, 0]]), READER)
    assert (praise[0] < 1e-3, praise[1] >= 0.399, fact[2] >= 0.899) == (True, True, True)


def test_both_forms_of_the_network_follow_the_reader(transformer):
    rng, model = np.random.default_rng(0), transformer._model
    dim = len(model.params["centre"])
    head = {"kernel": 3 * rng.standard_normal((dim, 8), np.float32), "bias": np.zeros(8, np.float32)}
    params, windows = model.params | {"reader": READER | head}, rng.standard_normal((50, dim), np.float32)
    network = network_of(model, type("Vectors", (), {"dim": dim, "module": None}))[0]
    vectors = Space().place(windows, params)
    assert_allclose(embed(network, params, windows[None])[0], vectors, atol=1e-3)
    assert abs(vectors - Space().place(windows, model.params)).max() > 0.1


@pytest.mark.parametrize(
    ("means", "differ_in_subject", "expected"),
    [
        ([-0.5, 0.5], False, [COMPLAINT, PRAISE]),
        ([-0.6, -0.3, 0, 0.3, 0.6], False, [COMPLAINT, COMPLAINT, NEITHER, PRAISE, PRAISE]),
        ([-0.7, -0.2], False, None),
        ([0, 0], True, None),
        ([-0.5, -0.5, -0.5, 0.6], True, None),
    ],
)
def test_classes_are_moods_if_they_run_from_complaint_to_praise_and_differ_in_little_else(
    means, differ_in_subject, expected
):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(means)), 30)
    vectors = rng.normal(size=(len(labels), 32)) + 5 * differ_in_subject * np.eye(32)[labels]
    reading = Reading(labels, normalised(vectors), rng.normal(np.array(means)[labels], 0.15))
    found = moods_of_classes(reading, len(means))
    assert (found if found is None else found.tolist()) == expected


def test_a_run_goes_on_with_the_reader_that_it_began_with_or_with_none(tmp_path):
    assert reader_of(tmp_path) == WEIGHTS
    (tmp_path / "checkpoints" / "13").mkdir(parents=True)
    assert reader_of(tmp_path) is None
    keep_reader(tmp_path)
    assert (reader_of(tmp_path).parent, reader_of(tmp_path).read_bytes()) == (tmp_path, WEIGHTS.read_bytes())
