import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from synthetic import FIXTURES, check_reasons, finish, planted

from protolens_jax import ProtoLensClassifier, ProtoLensError

TEXTS = planted(10, seed=1)[0]
STORED = [
    "format-1/light",
    "format-1/transformer",
    "format-2/lexicon-tree",
    "format-3/nearest",
    "format-3/several-student",
]


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = ProtoLensClassifier.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert loaded.prototypes() == model.prototypes()
    assert clone(loaded)._config() == model._config()
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors", ".html"}


@pytest.mark.parametrize("stored", STORED)
def test_every_format_still_opens(stored):
    expected = json.loads((FIXTURES / f"{stored}.json").read_text())
    model = ProtoLensClassifier.load(FIXTURES / stored)
    assert_allclose(model.predict_proba(expected["texts"]), expected["probabilities"], atol=1e-5)
    assert [prototype.text for prototype in model.prototypes()] == expected["prototypes"]
    if "similarities" in expected:  # A tree's probabilities alone are too coarse to show a change.
        assert_allclose(model.transform(expected["texts"]), expected["similarities"], atol=1e-4)
    assert model._config().loss.adversary == 0  # It was trained without this setting.


@pytest.mark.parametrize("stored", STORED)
def test_a_stored_model_keeps_its_spans_and_gets_exact_reasons(stored):
    expected = json.loads((FIXTURES / f"{stored}.spans.json").read_text())
    explanations = ProtoLensClassifier.load(FIXTURES / stored).explain([case["text"] for case in expected], True)
    for explanation, case in zip(explanations, expected, strict=True):
        assert explanation.logits == pytest.approx(case["logits"], abs=1e-4)
        spans = {str(item.prototype): sorted([s.start, s.end] for s in item.spans) for item in explanation.evidence}
        assert spans == case["spans"]
        check_reasons(explanation)


def test_it_opens_offline_without_the_transformers_library(python, tmp_path):
    code = (
        "import sys; from protolens_jax import ProtoLensClassifier as P\n"
        "models = [P.load(f'tests/fixtures/format-1/{kind}') for kind in ('light', 'transformer')]\n"
        "print([model.predict(['a filthy broken sink']).tolist() for model in models])\n"
        "assert not {'transformers', 'torch'} & set(sys.modules)"
    )
    output = finish(python("-c", code, HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path), PROTOLENS_CACHE=str(tmp_path)))
    assert "[['bad'], ['bad']]" in output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_missing_or_damaged_file_is_named(stored, damage, tmp_path):
    for path in (FIXTURES / stored).iterdir():
        folder = shutil.copytree(path.parent, tmp_path / path.name)
        damage(folder / path.name)
        with pytest.raises(ProtoLensError, match=path.name):
            ProtoLensClassifier.load(folder)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 99}')
    with pytest.raises(ProtoLensError, match=r"format 99.*Upgrade"):
        ProtoLensClassifier.load(tmp_path)


def test_saving_replaces_only_a_model_and_only_whole(light, transformer, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ProtoLensError, match=r"notes\.txt"):
        light.save(tmp_path)
    transformer.save(tmp_path / "model")
    light.save(tmp_path / "model")

    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        transformer.save(tmp_path / "model")
    assert ProtoLensClassifier.load(tmp_path / "model").prototypes() == light.prototypes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "notes.txt"]
