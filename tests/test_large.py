"""The large recipe: its windows, and the adapter that it tunes on the user's labels."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from synthetic import TINY_BERT, check_reasons, planted, planted_several, settings

from protolens_jax import ProtoLensClassifier
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.recipes.choosing import configure
from protolens_jax.runtime.targets import ONE_LABEL, SeveralLabels
from protolens_jax.training import adapter
from protolens_jax.training.adapter_batches import LENGTH, WINDOWS_PER_LINE, _some_windows, plan_batches

TRAIN = planted(240)
TEXTS, LABELS = planted(40, seed=1)


@pytest.fixture
def steps(monkeypatch):
    """Tune on few rows too, and record each step's loss."""
    losses = []
    step = adapter._step

    def recording(*arguments):
        state, loss = step(*arguments)
        losses.append(float(loss))
        return state, loss

    monkeypatch.setattr(adapter, "_FEWEST_ROWS", 100)
    monkeypatch.setattr(adapter, "_step", recording)
    return losses


def make(tmp_path, **changes):
    own = settings("transformer") | {"encoder.cache_dir": str(tmp_path)} | changes
    return ProtoLensClassifier(recipe="large", settings=own)


def changed_kernels(model):
    """Name the layers and matrices in which the model's transformer differs from the pretrained one."""
    before = load_pretrained(TINY_BERT).params["layers"]
    changes = jax.tree.map(lambda a, b: np.abs(a - b), before, model._model.encoder.params["layers"])
    return {
        (layer, name)
        for name, part in changes.items()
        for layer, change in enumerate(part.get("kernel", ()))
        if change.max() > 1e-3
    }


def test_it_adapts_only_its_top_layers_and_saves_them(steps, tmp_path):
    model = make(tmp_path).fit(*TRAIN)
    assert steps
    assert changed_kernels(model) == {(1, "value"), (1, "contract")}
    assert model.score(TEXTS, LABELS) > 0.9
    check_reasons(model.explain(TEXTS)[0])

    model.save(tmp_path / "model")
    loaded = ProtoLensClassifier.load(tmp_path / "model")
    assert loaded.recipe == "large"
    assert_array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))

    # The same training takes the adapter from the cache, and an update keeps it. Other labels train another.
    steps.clear()
    assert_array_equal(make(tmp_path).fit(*TRAIN).predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert changed_kernels(model.update(*planted(240, seed=3))) == changed_kernels(model)
    assert not steps
    make(tmp_path).fit(TRAIN[0], [{"good": "bad", "bad": "good"}[label] for label in TRAIN[1]])
    assert steps


def test_no_validation_row_reaches_the_adapter(steps, tmp_path, monkeypatch):
    read = []
    tokenise = adapter.tokenise_rows
    monkeypatch.setattr(adapter, "tokenise_rows", lambda rows, *more: read.extend(rows.texts) or tokenise(rows, *more))
    model = make(tmp_path).fit(*TRAIN)
    assert len(read) == len(TRAIN[0]) - model.validation_["rows"]
    assert model._model.provenance.trained_on(read, validated=True).all()


def test_it_adapts_to_several_labels_too(steps, tmp_path):
    make(tmp_path).fit(*planted_several(240))
    assert np.isfinite(steps).all()
    assert steps


def test_few_rows_leave_the_transformer_as_it_is(tmp_path):
    assert not changed_kernels(make(tmp_path).fit(*TRAIN))


@pytest.mark.parametrize(
    ("targets", "changes", "length"),
    [(ONE_LABEL, {}, 40), (ONE_LABEL, {"windows.length": 7}, 7), (SeveralLabels(), {}, 9)],
)
def test_its_windows_are_long_clauses(targets, changes, length):
    recipe, config = configure("large", changes)
    assert recipe.choose_windows(config, ["road " * 9] * 4, 2, targets).windows.length == length


@given(st.lists(st.lists(st.integers(3, 100), min_size=1, max_size=60), min_size=1, max_size=40))
def test_every_text_is_in_one_batch_and_no_windows_overlap(sizes):
    rng = np.random.default_rng(0)
    texts = [(row, _some_windows([[row] * size for size in own], rng)) for row, own in enumerate(sizes)]
    plan = list(plan_batches(texts, 16))
    assert [row for batch in plan for row in batch.rows] == list(range(len(sizes)))
    assert sum(len(batch.windows) for batch in plan) == sum(len(windows) for _, windows in texts)
    for batch in plan:
        assert len(batch.windows) <= 16 * WINDOWS_PER_LINE
        used = np.zeros((16, 2 * LENGTH), int)
        for window in batch.windows:
            assert window.tokens[0] == batch.rows[window.text]
            used[window.line, window.start : window.start + min(len(window.tokens), LENGTH)] += 1
        assert used.max() == 1
        assert not used[:, LENGTH:].any()
