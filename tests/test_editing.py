import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import FIXTURES, PHRASES, planted, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning, __version__
from protolens_jax.cli.main import main
from protolens_jax.editing.edits import note_refit
from protolens_jax.editing.refit import refit_and_compare
from protolens_jax.text.copies import text_keys
from protolens_jax.training.linear_heads import fit_competing

DATA, TEST = planted(240), planted(40, seed=1)


def test_naming_changes_no_prediction(transformer):
    named = transformer.name_prototype(1, "Plumbing")
    assert [p.name for p in named.prototypes()][:2] == [None, "Plumbing"]
    assert transformer.prototypes()[1].name is None
    assert_array_equal(named.predict_proba(TEST[0]), transformer.predict_proba(TEST[0]))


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


def test_prune_keeps_one_for_each_class(transformer):
    assert sorted(p.label for p in transformer.prune_prototypes(*DATA, min_usage=1.0).prototypes()) == ["bad", "good"]
    assert len(transformer.prune_prototypes(*DATA, min_usage=0.0).prototypes()) == 6


def test_refit_follows_the_new_data(transformer):
    texts, labels = planted(200, classes=["good"] * 19 + ["bad"])
    assert (
        transformer.refit_head(texts, labels).explain([""])[0].bias["good"]
        > transformer.explain([""])[0].bias["good"] + 0.5
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.remove_prototypes([9], *DATA), "no prototype 9"),
        (lambda model: model.remove_prototypes(range(5), *DATA), "at least two"),
        (lambda model: model.add_prototype(" ", "bad", *DATA), "no words"),
        (lambda model: model.add_prototype("one " * 13, "bad", *DATA), "at most 12 words"),
        (lambda model: model.add_prototype("a goat", "odd", *DATA), "'odd'"),
        (lambda model: model.add_prototype(model.prototypes()[2].text, "bad", *DATA), "Prototype 2 is that"),
        (lambda model: model.refit_head(*planted(20, classes=["good"])), "none of 'bad'"),
    ],
)
def test_bad_edits_are_refused(transformer, edit, message):
    with pytest.raises(ProtoLensError, match=message):
        edit(transformer)


def test_an_edit_reports_on_rows_that_neither_trained_the_model_nor_chose_its_penalty(transformer, monkeypatch):
    chose = []
    monkeypatch.setattr(
        "protolens_jax.recipes.default.fit_competing", lambda task: chose.append(task) or fit_competing(task)
    )
    order = np.random.default_rng(0).permutation(240)
    rows = transformer._examples(*([column[at] for at in order] for column in DATA))
    _, edit, judged = refit_and_compare(transformer._model, note_refit(transformer._model), rows, None)
    assert (edit.rows, len(chose[0].validation.labels)) == (12, 12)
    assert not np.isin(text_keys(judged.texts), transformer._model.provenance.split.train).any()


def test_a_typed_clause_fixes_its_text(model):
    text = f"green market road. {PHRASES['bad']}."
    assert model.predict([text]) == ["bad"]
    fixed = model.add_prototype("green market road", "good", [*DATA[0], text], [*DATA[1], "good"], test=TEST)
    assert fixed.predict([text]) == ["good"]


def test_a_set_weight_survives_a_refit(model):
    heavy = model.set_weight(0, 7.5)
    assert heavy.explain([""])[0].logits == pytest.approx(model.explain([""])[0].logits, abs=1e-4)
    for edited in (heavy, heavy.refit_head(*DATA)):
        assert edited.prototypes()[0].weights[edited.prototypes()[0].label] == 7.5
    with pytest.raises(ProtoLensError, match="from 0 to"):
        model.set_weight(0, -1)


def test_an_update_learns_a_new_class_and_keeps_every_edit(model, capsys):
    gone = model.prototypes()[0]
    edited = (
        model.remove_prototypes([0], *DATA).add_prototype("broken filthy sink", "bad", *DATA).name_prototype(4, "Sun")
    )
    updated = edited.update(*planted(480, seed=3, classes=list(PHRASES)))
    assert "1 new class(es) ('odd')" in capsys.readouterr().err
    before, after = ([(p.id, p.text, p.label, p.name, p.typed) for p in m.prototypes()] for m in (edited, updated))
    assert after[: len(before)] == before
    assert [p[0] for p in after[len(before) :]] == list(range(7, len(after) + 1))
    assert gone.text not in [p[1] for p in after]
    assert updated.prototypes()[5].weights["bad"] == edited.prototypes()[5].weights["bad"]
    assert updated.score(*planted(60, seed=4, classes=list(PHRASES))) > 0.9
    assert [edit["kind"] for edit in updated.info()["edits"]] == ["remove", "add", "name", "update"]
    with pytest.raises(ProtoLensWarning, match="edits are lost"):  # The tests turn notices into errors.
        updated.fit(*DATA)


def test_the_commands_record_report_and_update(transformer, data_folder, tmp_path, capsys):
    first, edited, updated = (str(tmp_path / name) for name in ("first", "edited", "updated"))
    transformer.save(first)
    assert main(["edit", "remove", first, "1", "--data", str(data_folder / "train.csv"), "--out", edited]) == 0
    assert "Removed 1 prototype(s)" in (tmp_path / "edited" / "report.html").read_text()
    new = str(write_csv(tmp_path / "new.csv", zip(*planted(240, seed=3, classes=["odd", "good"]), strict=True)))
    assert main(["train", new, "--from", edited, "--out", updated, "--encoder", "light"]) == 1
    assert "another kind of encoder" in capsys.readouterr().err
    assert main(["train", new, "--from", edited, "--out", updated]) == 0
    assert "With no rows, 'bad' were kept" in capsys.readouterr().out
    assert ProtoLensClassifier.load(updated).predict(list(PHRASES.values())).tolist() == list(PHRASES)
    assert main(["info", updated]) == 0
    printed = capsys.readouterr().out
    assert all(
        part in printed for part in (f"by version {__version__}", "Removed 1", "Updated on 216 rows", "Held out (24")
    )
    assert main(["info", str(FIXTURES / "format-1" / "light")]) == 0


def test_an_edit_lists_the_rows_whose_label_it_changed(transformer):
    silenced = transformer
    for prototype in transformer.prototypes():
        silenced = silenced.set_weight(prototype.id, 0 if prototype.label == "bad" else 1)
    restored = silenced.add_prototype(PHRASES["bad"] + " sink", "bad", *DATA)
    changed = np.flatnonzero(silenced.predict(DATA[0]) != restored.predict(DATA[0]))
    assert (len(changed) > 0, [row.row - 1 for row in restored.edit_.changed]) == (True, changed.tolist())
    assert all(row.right == (row.after == DATA[1][row.row - 1]) for row in restored.edit_.changed)
