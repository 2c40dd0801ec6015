"""When a classifier starts from the opinion reader, and what its labels can then change."""

import numpy as np
import pytest
from compiled import embed
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from protolens_jax.inference.networks import network_of
from protolens_jax.reader.reader import WEIGHTS
from protolens_jax.runs.opening import open_work_folder
from protolens_jax.runtime.arithmetic import normalised
from protolens_jax.runtime.moods import COMPLAINT, NEITHER, PRAISE, guide_leaning
from protolens_jax.runtime.space import Space, leanings_of
from protolens_jax.training.moods import GUIDANCE, Reading, add_flattening, moods_of_classes

READER = {name: np.array(value, np.float32) for name, value in GUIDANCE.items()}
READER["mlp_trust"] = np.array(0.5, np.float32)
READER["moods"] = np.eye(3, dtype=np.float32)[[COMPLAINT, PRAISE, NEITHER]]
FLATTENED = add_flattening({"reader": READER})["reader"]


def shares(n):
    return st.lists(st.floats(1e-6, 1), min_size=n, max_size=n).map(lambda x: np.array(x) / sum(x))


@given(shares(3), shares(8))
def test_a_guided_leaning_is_a_distribution(own, verdicts):
    for reader in (READER, FLATTENED):
        leaning = guide_leaning(own, verdicts, reader)
        assert leaning.sum() == pytest.approx(1)
        assert leaning.min() >= 0


@given(shares(3))
def test_labels_cannot_reverse_plain_praise_or_make_evidence_of_a_fact(own):
    praise = guide_leaning(own, np.array([0.05, 0.05, 0.9, 0]), FLATTENED)
    assert praise[0] < 1e-3
    assert praise[1] >= 0.399
    fact = guide_leaning(own, np.array([0.2, 0.7, 0.1, 0]), READER)
    assert fact[2] >= 0.989


def test_with_flattened_leanings_a_phrase_leans_wholly_unless_it_was_typed_and_is_misread(transformer):
    params = transformer._model.params | {"reader": FLATTENED}
    first_class = 2 * params["whitening"].shape[1]
    vectors = np.zeros((3, params["prototypes"].shape[1]), np.float32)
    vectors[:, 0] = 0.35**0.5
    vectors[:, first_class : first_class + 2] = np.sqrt(0.65 * np.array([[0.3, 0.7], [0.3, 0.7], [0.7, 0.3]]))
    prototypes = Space().as_prototypes(vectors, np.ones(3, int), np.array([False, True, True]), params)
    leanings = leanings_of(prototypes, params)
    assert_allclose(leanings[:2], [[0, 1], [0, 1]], atol=1e-5)
    assert leanings[2].tolist() == pytest.approx([0, 0.55], abs=0.01)


def test_both_forms_of_the_network_follow_the_reader(transformer):
    rng, model = np.random.default_rng(0), transformer._model
    dim = len(model.params["centre"])
    head = {"kernel": 3 * rng.standard_normal((dim, 8), np.float32), "bias": np.zeros(8, np.float32)}
    params = model.params | {"reader": FLATTENED | head}
    windows = rng.standard_normal((50, dim), np.float32)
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


def test_few_texts_of_mixed_moods_are_still_moods_if_nothing_else_tells_them_apart():
    labels = np.repeat([0, 1], 8)
    moods = np.array([-0.17, 0.17])[labels] + np.tile([-0.6, -0.1, 0.1, 0.6], 4)
    vectors = normalised(np.random.default_rng(0).normal(size=(16, 32)))
    assert moods_of_classes(Reading(labels, vectors, moods), 2).tolist() == [COMPLAINT, PRAISE]


def test_a_run_goes_on_with_the_reader_that_it_began_with_or_with_none(tmp_path):
    assert open_work_folder(tmp_path).reader_weights() == WEIGHTS
    (tmp_path / "checkpoints" / "13").mkdir(parents=True)
    assert open_work_folder(tmp_path).reader_weights() is None
    open_work_folder(tmp_path).keep_reader()
    assert (
        open_work_folder(tmp_path).reader_weights().parent,
        open_work_folder(tmp_path).reader_weights().read_bytes(),
    ) == (tmp_path, WEIGHTS.read_bytes())
