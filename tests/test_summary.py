"""Themes whose impacts add up, their changes, and subjects that are new."""

import datetime

import numpy as np
import pandas as pd
import pytest
from browsing import WIDTHS, check_access, follow, opened, select, shown
from scipy.stats import fisher_exact
from synthetic import FIXTURES, PHRASES, planted, planted_several, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.runtime.space import normalised
from protolens_jax.runtime.wording import Wording
from protolens_jax.summary.changes import changes_of
from protolens_jax.summary.emerging import Clauses, new_subjects
from protolens_jax.summary.groups import read_groups

NASTY = '=1+1</script><img src=x onerror="document.title=1">'
TEXTS = [*planted(100, seed=1, classes=["good"])[0], *planted(99, seed=2)[0], ""]
DATES = ["3 March 2024"] * 100 + ["2024-09-30"] * 100


@pytest.mark.parametrize("name", ["transformer", "alone", "sped_up"])
def test_impacts_add_up_and_every_count_has_its_rows(name, request, monkeypatch):
    monkeypatch.setattr("protolens_jax.summary.reading._SAMPLED_TEXTS", 70)
    model = request.getfixturevalue(name)
    summary, outputs = model.summarise(TEXTS, DATES), model.decision_function(TEXTS)
    assert summary.baseline + summary.overall.impact.sum() == pytest.approx(outputs.mean(), abs=1e-4) == summary.mean
    by_group = summary.themes.groupby("group").impact.sum() + summary.baseline
    assert by_group.to_dict() == pytest.approx(
        {"2024-03": outputs[:100].mean(), "2024-09": outputs[100:].mean()}, abs=1e-4
    )
    counts = summary.themes.query("texts > 0").set_index(["theme", "group"]).texts.to_dict()
    assert counts == summary.rows.groupby(["theme", "group"]).row.nunique().to_dict()
    assert set(summary.rows.row) == set(range(200))
    assert all(x.clause == TEXTS[x.row][x.start : x.end] for x in summary.rows.dropna(subset="clause").itertuples())
    rising = summary.changes.query("significant and share > share_before")
    assert (set(rising.label), set(rising.group)) == ({"bad"}, {"2024-09"})


def test_with_several_labels_each_label_adds_up_in_a_model_of_an_earlier_format():
    model, texts = ProtoLensClassifier.load(FIXTURES / "format-3" / "several-student"), planted_several(50)[0]
    summary = model.summarise(texts)
    totals = summary.themes.groupby("label").impact.sum() + pd.Series(summary.baseline)
    assert totals[model.classes_].tolist() == pytest.approx(model.decision_function(texts).mean(axis=0), abs=1e-4)


def test_themes_outlast_an_update_and_take_a_users_name(transformer):
    named = transformer.name_prototype(1, "Plumbing")
    updated = named.update(*planted(240, seed=3, classes=list(PHRASES)))
    before, after = (model.summarise(TEXTS).themes.set_index("theme").phrase.to_dict() for model in (named, updated))
    assert before.items() < after.items()
    assert after[named.prototypes()[1].theme] == "Plumbing"


def test_changes_are_fishers_tests_with_few_false_discoveries():
    counts, sizes = np.array([[10, 12, 30], [20, 20, 21], [0, 0, 0]]), np.array([100, 100, 100])
    found = changes_of(counts, sizes, in_order=True)
    assert (found.themes[0], found.groups[0], found.shares[0], found.shares_before[0]) == (0, 2, 0.3, 0.11)
    assert found.significant.tolist() == [fisher_exact([[30, 70], [22, 178]]).pvalue < 0.05 / 4, False, False, False]
    rng = np.random.default_rng(0)
    alarms = [
        changes_of(rng.binomial(400, 0.1, (40, 2)), np.full(2, 400), in_order=False).significant.any()
        for _ in range(100)
    ]
    assert sum(alarms) <= 7


def test_an_emerging_subject_has_new_words_in_clauses_that_are_alike_and_no_prototype():
    texts, subjects = planted(900)[0], np.random.default_rng(0).normal(size=(900, 256))
    wording = Wording.of(texts, np.ones((900, 1), bool), ["all"], None)
    texts[:60] = [f"{word} {text}" for text, word in zip(texts, ["wasps", "bees"] * 15 + ["robot"] * 30, strict=False)]
    subjects[:30, 0] += 20
    subjects[30:60, 1] += 20  # A prototype has this one.
    subjects[60:90, 0] += 20  # These have no new word.
    clauses = Clauses(texts, np.arange(900), np.array([(0, len(text)) for text in texts]), normalised(subjects))
    found = new_subjects(clauses, wording, np.eye(256)[[1, 2]])
    assert (found.words, found.members(clauses)[0].tolist()) == ([{"wasps", "bees"}], list(range(30)))
    assert new_subjects(clauses, None, np.eye(256)).members(clauses)[0].tolist() == []


@pytest.mark.parametrize(
    ("by", "names"),
    [
        (["31/01/2024", "02/06/2024"], ["2024-01", "2024-06"]),
        (["1/31/24 9:00", "6/2/24 10:00"], ["2024-01", "2024-06"]),
        (["3.4.2024", "5.4.2024"], ["2024-04-03", "2024-04-05"]),
        (["Mar-24", "January 2024"], ["2024-01", "2024-03"]),
        (["03/2024", "2024-04"], ["2024-03", "2024-04"]),
        (["2024-03-06T23:00:00Z", "April 5th, 2024"], ["week of 2024-03-04", "week of 2024-04-01"]),
        (pd.to_datetime(["2019-02-02", "2024-05-05"]), ["2019Q1", "2024Q2"]),
        ([datetime.date(2001, 2, 3), np.datetime64("2024-05-05")], ["2001", "2024"]),
        (["March", "Jan"], ["Jan", "March"]),
        (["10", "9"], ["9", "10"]),
        (["North", "East", "north "], ["North", "East"]),
    ],
)
def test_groups_and_dates_are_read_as_people_write_them(by, names):
    assert read_groups(by, len(by)).names == names


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (["01/02/2024", "03/04/2024", "05/04/2024"], "could come first"),
        (["13/02/2024", "02/13/2024", ""], "mix day first"),
        (["2024-01-01", "2024-02-02", "soon"], "'soon' in row 2"),
        (["a", "b"], "3 texts but 2"),
        ([f"shop {n}" for n in range(3000)], "3,000 groups"),
    ],
)
def test_groups_that_cannot_be_read_get_a_message(by, message):
    with pytest.raises(ProtoLensError, match=message):
        read_groups(by, max(len(by), 3))


def test_rows_with_no_date_are_counted_apart_and_one_group_has_no_changes(transformer):
    with pytest.warns(ProtoLensWarning) as notices:
        summary = transformer.summarise(TEXTS, [None] * 10 + ["2024-01-05"] * 190)
    assert (len(notices), len(summary.changes), summary.sizes.tolist()) == (2, 0, [190, 10])


@pytest.fixture(scope="module")
def written(transformer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("summary")
    transformer.name_prototype(0, NASTY).save(folder / "model")
    table = write_csv(folder / "new.csv", zip(TEXTS, DATES, strict=True), header=("text", "Sent"))
    for name in ("s.html", "s.xlsx", "s.csv"):
        assert main(["summary", str(folder / "model"), str(table), "--by", "month", "--out", str(folder / name)]) == 0
    return folder


def test_the_workbook_and_the_csv_files_hold_the_same_tables(written):
    sheets = pd.read_excel(written / "s.xlsx", None)
    assert list(sheets) == ["themes", "changes", "emerging", "rows"]
    assert NASTY in set(sheets["themes"].phrase)
    assert f"'{NASTY}" in set(pd.read_csv(written / "s.csv").phrase)
    assert pd.read_csv(written / "s-rows.csv").row.tolist() == sheets["rows"].row.tolist()
    assert set(sheets["rows"].row) == set(range(2, 202))


@pytest.mark.parametrize("width", WIDTHS)
def test_a_number_on_the_page_leads_to_its_clauses(written, chromium, width):
    page = opened(chromium, (written / "s.html").as_uri(), width)
    assert (NASTY in shown(page, "#themes")[0], select(page, "img")) == (True, [])
    check_access(page, width)
    select(page, "figure summary")[0].click()
    for link in ("#themes a", "figure tr:last-child a"):
        count = shown(page, link)[0].split()[0]
        follow(page, link)
        assert shown(page, ".count")[0].endswith(f" of {count} clauses." if int(count) else "match.")
        assert len(shown(page, ".clause")) == min(int(count), 50)
        page.back()
    follow(page, "#changes a")
    check_access(page, width)
