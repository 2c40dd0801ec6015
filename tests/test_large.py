"""The large recipe: its windows, and the adapter that it tunes on the user's labels."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from synthetic import TINY_BERT, check_reasons, planted, planted_several, settings

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.train_script import train_main
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.reader.kinds import Kind
from protolens_jax.reader.sentences import SHIPPED, Part, Sentence, read_written_opinions
from protolens_jax.reader.windows import WindowReader
from protolens_jax.recipes.choosing import configure
from protolens_jax.runtime.targets import ONE_LABEL, SeveralLabels
from protolens_jax.training import adapter, moods, replay
from protolens_jax.training.adapter_batches import LENGTH, WINDOWS_PER_LINE, _some_windows, plan_batches

TRAIN = planted(240)
TEXTS, LABELS = planted(40, seed=1)
FACT = "The guest was old."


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
    assert changed_kernels(model) == {(1, name) for name in ("query", "key", "value", "output", "expand", "contract")}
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


@pytest.fixture
def with_a_reader(monkeypatch):
    """Give the tiny encoder a random head as its reader, with one request and one fact about a person to replay."""

    def choose_reader(config, encoder, *_):
        dim = encoder.architecture.dim
        kernel = np.random.default_rng(0).standard_normal((dim, len(Kind)), np.float32)
        head = {"kernel": kernel, "bias": np.zeros(len(Kind), np.float32)}
        reader = WindowReader(encoder, head, np.eye(dim, 2, dtype=np.float32))
        return encoder, moods._as_params(reader, np.array([0, 2]), 240)

    people = [Sentence((Part(FACT, Kind.NEUTRAL),), "people")]
    others = [Sentence((Part("Please add a road.", Kind.REQUEST),), "fields")]
    monkeypatch.setattr(moods, "choose_reader", choose_reader)
    monkeypatch.setattr(replay, "_read_sentences", lambda: (people, others))


def test_a_work_folder_keeps_the_encoder_that_its_checkpoints_belong_to(steps, with_a_reader, flags, tmp_path):
    def train(cache):
        arguments = flags(tmp_path / "run", preset="hotel.py:large", encoder__cache_dir=tmp_path / cache)
        assert train_main(arguments) == 0
        return ProtoLensClassifier.load(tmp_path / "run" / "model").predict_proba(TEXTS)

    first = train("cache")
    assert steps
    steps.clear()
    (tmp_path / "run" / "metrics.json").unlink()
    assert_array_equal(train("another cache"), first)
    assert not steps


def test_the_readers_sentences_are_replayed_and_count_for_no_text(steps, with_a_reader, tmp_path, monkeypatch):
    batches = []
    step = adapter._step
    monkeypatch.setattr(adapter, "_step", lambda *arguments: batches.append(arguments[5]) or step(*arguments))
    model = make(tmp_path).fit(*TRAIN)
    assert np.isfinite(steps).all()
    for batch in jax.device_get(batches):
        is_replayed = batch.kinds >= 0
        assert set(batch.kinds[is_replayed]) == {Kind.NEUTRAL, Kind.REQUEST}
        assert (batch.texts.texts[is_replayed] == len(batch.kinds)).all()
        assert set(np.flatnonzero(is_replayed)) == set(batch.owners[-4:].ravel()) - {len(batch.kinds)}
    assert [explanation.reasons for explanation in model.explain([FACT, "!" * 30])] == [[], []]


def test_no_sentence_that_measures_the_reader_is_replayed():
    replayed = {part.text for part in replay._read_parts()}
    written = read_written_opinions(SHIPPED / "opinions" / "fields")
    assert len(replayed) > 50_000
    assert replayed.isdisjoint(sentence.text for sentence in written if sentence.is_held_out)
    assert not any("{kind}" in text or "{name}" in text for text in replayed)


def test_the_time_of_tuning_counts_towards_a_sample_and_is_bounded():
    recipe, config = configure("large", settings("transformer"))
    encoder = load_pretrained(TINY_BERT)
    texts = ["road " * 100]
    flops = [recipe.tuning_flops(config, encoder, texts * rows) for rows in (999, 1000, 2000, 10**5, 10**6)]
    assert flops[0] == 0
    assert flops[2] == pytest.approx(2 * flops[1])
    assert flops[2] < flops[3] == flops[4]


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
