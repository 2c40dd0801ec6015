import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import planted

from protolens_jax import ProtoLensClassifier, ProtoLensError

DATA, TEST = planted(240), planted(40, seed=1)


def test_naming_changes_no_prediction(light):
    named = light.name_prototype(1, "Plumbing")
    assert [p.name for p in named.prototypes()][:2] == [None, "Plumbing"]
    assert light.prototypes()[1].name is None
    assert_array_equal(named.predict_proba(TEST[0]), light.predict_proba(TEST[0]))


def test_remove_and_add_keep_ids_and_exactness(model, capsys, tmp_path):
    fewer = model.remove_prototypes([0, 5], *DATA, test=TEST)
    assert fewer.edit_ == (model.score(*TEST), fewer.score(*TEST), 40)
    assert "before" in capsys.readouterr().err
    assert_allclose(fewer.transform(TEST[0]), model.transform(TEST[0])[:, 1:5], atol=1e-5)

    fewer.add_prototype("broken filthy sink", "bad", *DATA, name="Mine").save(tmp_path / "edited")
    more = ProtoLensClassifier.load(tmp_path / "edited")
    assert [(p.id, p.typed) for p in more.prototypes()] == [(1, False), (2, False), (3, False), (4, False), (6, True)]
    assert more.transform(["broken filthy sink"])[0, -1] == pytest.approx(1, abs=1e-4)
    explanation = more.explain(["the broken filthy sink"])[0]
    assert explanation.bias["bad"] + sum(e.contributions["bad"] for e in explanation.evidence) == pytest.approx(
        explanation.logits["bad"], abs=1e-4
    )
    assert len(model.prototypes()) == 6


def test_prune_keeps_one_for_each_class(light):
    assert sorted(p.label for p in light.prune_prototypes(*DATA, min_usage=1.0).prototypes()) == ["bad", "good"]
    assert len(light.prune_prototypes(*DATA, min_usage=0.0).prototypes()) == 6


def test_refit_follows_the_new_data(light):
    texts, labels = planted(200, classes=["good"] * 19 + ["bad"])
    assert light.refit_head(texts, labels).explain([""])[0].bias["good"] > light.explain([""])[0].bias["good"] + 0.5


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.remove_prototypes([9], *DATA), "no prototype 9"),
        (lambda model: model.remove_prototypes(range(5), *DATA), "at least two"),
        (lambda model: model.add_prototype(" ", "bad", *DATA), "no words"),
        (lambda model: model.add_prototype("one two three four", "bad", *DATA), "at most 3 words"),
        (lambda model: model.add_prototype("xyzzy", "bad", *DATA), "none of the words"),
        (lambda model: model.add_prototype("a goat", "odd", *DATA), "'odd'"),
        (lambda model: model.add_prototype(model.prototypes()[2].text, "bad", *DATA), "Prototype 2 is that"),
        (lambda model: model.refit_head(*planted(20, classes=["good"])), "none of 'bad'"),
    ],
)
def test_bad_edits_are_refused(light, edit, message):
    with pytest.raises(ProtoLensError, match=message):
        edit(light)
