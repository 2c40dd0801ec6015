import functools
import json
import runpy
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from synthetic import FIXTURES, ROOT, check_reasons, finish, planted

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensRegressor, ProtoLensWarning

TEXTS = planted(10, seed=1)[0]
STORED = sorted(str(path.parent.relative_to(FIXTURES)) for path in FIXTURES.glob("format-*/*/model.json"))
EXAMPLES = {"own-encoder": ["own_encoder"], "own-parts": ["own_head", "own_network"]}


@functools.cache
def load(stored):
    files = (ROOT / "examples" / f"{name}.py" for name in EXAMPLES.get(Path(stored).name, ()))
    parts = {role: part for file in files for role, part in runpy.run_path(file)["get_extensions"]().items()}
    kind = ProtoLensRegressor if stored.endswith("rating") else ProtoLensClassifier
    return kind.load(FIXTURES / stored, **parts), parts


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = ProtoLensClassifier.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert loaded.prototypes() == model.prototypes()
    assert loaded.validation_ == model.validation_
    assert sum(map(sum, loaded.validation_["confusion_matrix"])) == loaded.validation_["rows"] == 24
    assert clone(loaded)._configure()[1] == model._configure()[1].updated({"encoder.dtype": "float32"})
    assert {path.suffix for path in (tmp_path / "model").iterdir()} == {".json", ".safetensors", ".html"}


@pytest.mark.filterwarnings("ignore:In 1 text.* quoted mail")
@pytest.mark.parametrize("stored", STORED)
def test_every_format_still_opens_and_saves_again(stored, tmp_path):
    expected = json.loads((FIXTURES / f"{stored}.json").read_text())
    model, parts = load(stored)
    model.save(tmp_path / "model")
    for one in (model, type(model).load(tmp_path / "model", **parts)):
        name, answer = ("ratings", one.predict) if "ratings" in expected else ("probabilities", one.predict_proba)
        assert_allclose(answer(expected["texts"]), expected[name], atol=1e-5)
        if "ids" in expected:
            assert [(p.id, p.name) for p in one.prototypes()] == list(
                zip(expected["ids"], expected["names"], strict=True)
            )
    assert [prototype.text for prototype in model.prototypes()] == expected["prototypes"]
    if "similarities" in expected:  # A tree's probabilities alone are too coarse to show a change.
        assert_allclose(model.transform(expected["texts"]), expected["similarities"], atol=1e-4)
    assert clone(model)._configure()[1].model.score in ("nearest", "rms")


@pytest.mark.parametrize("stored", STORED)
def test_a_stored_model_keeps_its_spans_and_gets_exact_reasons(stored):
    expected = json.loads((FIXTURES / f"{stored}.spans.json").read_text())
    explanations = load(stored)[0].explain([case["text"] for case in expected], True)
    for explanation, case in zip(explanations, expected, strict=True):
        assert explanation.logits == pytest.approx(case["logits"], abs=1e-4)
        spans = {str(item.prototype): sorted([s.start, s.end] for s in item.spans) for item in explanation.evidence}
        assert spans == case["spans"]
        for view in explanation.views:
            check_reasons(view)


def test_a_model_of_the_fourth_rules_keeps_its_quotes_and_says_so_until_it_is_updated():
    model, _ = load("format-5/edited")
    listed = "We went to town:\n> filthy broken sink\n> old road"
    with pytest.warns(ProtoLensWarning, match="In 1 text.*earlier release.*train --from"):
        model.predict([listed])
    assert [span.text for span in model.explain([listed])[0].skipped] == [listed[listed.index(">") :]]
    updated = model.update(*planted(240))
    assert (updated.explain([listed])[0].skipped, updated.predict([listed]).tolist()) == ([], ["bad"])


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


@pytest.mark.parametrize("stored", ["format-1/light", "format-2/lexicon-tree"])
def test_a_model_of_a_retired_recipe_is_edited_but_not_updated(stored):
    model = load(stored)[0]
    edited = model.remove_prototypes([0], *planted(240)).add_prototype("broken sink filthy", "bad", *planted(240))
    assert edited.score(*planted(40, seed=1)) >= 0.9
    with pytest.raises(ProtoLensError, match="no longer trained"):
        edited.update(*planted(240))


@pytest.mark.parametrize("stored", ["format-1/light", "format-2/lexicon-tree", "format-3/several-student"])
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


def test_saving_replaces_only_a_model_and_only_whole(paper, transformer, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ProtoLensError, match=r"notes\.txt"):
        paper.save(tmp_path)
    transformer.save(tmp_path / "model")
    paper.save(tmp_path / "model")

    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        transformer.save(tmp_path / "model")
    assert ProtoLensClassifier.load(tmp_path / "model").prototypes() == paper.prototypes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "notes.txt"]
