"""Subjects that are true of their names, impacts that add up, and changes."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest
from browsing import WIDTHS, check_access, follow, opened, select, shown
from scipy.stats import fisher_exact
from synthetic import FIXTURES, PHRASES, planted, planted_several, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError, ProtoLensWarning, summarise
from protolens_jax.cli.main import main
from protolens_jax.data.masking import find_details
from protolens_jax.summary.changes import find_changes
from protolens_jax.summary.groups import read_groups
from protolens_jax.summary.subjects import read_subjects
from protolens_jax.text.details import masked

NASTY = '=1+1</script><img src=x onerror="document.title=1">'
TEXTS = [*planted(100, seed=1, classes=["good"])[0], *planted(99, seed=2)[0], ""]
DATES = ["3 March 2024"] * 100 + ["2024-09-30"] * 100
SUBJECTS = {"subject": [NASTY, "outdoors", "Outdoors"], "words": ["sinks, filthy broken", "terrace", "sunny; river"]}


@pytest.mark.parametrize("name", ["transformer", "alone", "sped_up"])
def test_impacts_add_up_and_every_count_has_its_rows(name, request, monkeypatch):
    monkeypatch.setattr("protolens_jax.summary.labelling._CHUNK_TEXTS", 70)
    monkeypatch.setattr("protolens_jax.summary.counting._CHUNK_CLAUSES", 150)
    model = request.getfixturevalue(name)
    summary, outputs = model.summarise(TEXTS, DATES, subjects=SUBJECTS), model.decision_function(TEXTS[:-1])
    assert summary.baseline + summary.overall.impact.sum() == pytest.approx(outputs.mean(), abs=1e-4) == summary.mean
    by_group = summary.themes.groupby("group").impact.sum() + summary.baseline
    assert by_group.to_dict() == pytest.approx(
        {"2024-03": outputs[:100].mean(), "2024-09": outputs[100:].mean()}, abs=1e-4
    )
    counts = summary.themes.query("texts > 0").set_index(["theme", "group"]).texts.to_dict()
    assert counts == summary.rows.groupby(["theme", "group"]).row.nunique().to_dict()
    assert set(summary.rows.row) == set(range(200))
    for x in summary.rows.dropna(subset="clause").itertuples():  # Some filler words read as a street.
        assert x.clause == masked(TEXTS[x.row], find_details(TEXTS[x.row]), x.start, x.end)
    rising = summary.changes.query("significant and share > share_before")
    assert (rising.index[0], set(rising.label), set(rising.group), rising.subject[0]) == (
        0,
        {"bad"},
        {"2024-09"},
        NASTY,
    )
    assert summary.emerging.subject.tolist() == [NASTY]
    assert summary.subjects.set_index("subject").texts[NASTY] == sum("sink" in text for text in TEXTS)
    assert (summary.without_subject, summary.unanswered) == (0, 1)


def test_with_several_labels_each_label_adds_up_in_a_model_of_an_earlier_format():
    model, texts = ProtoLensClassifier.load(FIXTURES / "format-3" / "several-student"), planted_several(50)[0]
    summary = model.summarise(texts)
    totals = summary.themes.groupby("label").impact.sum() + pd.Series(summary.baseline)
    assert totals[model.classes_].tolist() == pytest.approx(model.decision_function(texts).mean(axis=0), abs=1e-4)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([], "no texts"),
        (["", " "], "no texts"),
        (["Maten var kald og servitøren var veldig sur."] * 3, "English alone"),
    ],
)
def test_what_cannot_be_summarised_gets_a_plain_answer(texts, message):
    with pytest.raises(ProtoLensError, match=message):
        summarise(texts)


@pytest.mark.parametrize("texts", [["we went"], ["past the river."] * 9])
def test_one_text_or_identical_ones_are_summarised(transformer, texts):
    summary = transformer.summarise(texts)
    assert summary.subjects.subject.tolist() == ["river"] * (len(texts) > 1)
    assert set(summary.rows.row) == set(range(len(texts)))


def test_changes_are_fishers_tests_with_few_false_discoveries():
    counts, sizes = np.array([[10, 12, 30], [20, 20, 21], [0, 0, 0]]), np.array([100, 100, 100])
    found = find_changes(counts, sizes, in_order=True)
    assert (found.themes[0], found.groups[0], found.shares[0], found.shares_before[0]) == (0, 2, 0.3, 0.11)
    assert found.significant.tolist() == [fisher_exact([[30, 70], [22, 178]]).pvalue < 0.02 / 4, False, False, False]
    rng = np.random.default_rng(0)
    alarms = [
        find_changes(rng.binomial(400, 0.1, (40, 2)), np.full(2, 400), in_order=False).significant.any()
        for _ in range(100)
    ]
    assert sum(alarms) <= 4
    among_rare_ones = np.vstack([[20, 50], np.tile([1, 2], (2000, 1))])
    assert find_changes(among_rare_ones, np.full(2, 400), in_order=False).significant.sum() == 1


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
        (["Oct", "Oct", "Dec", "Mar"], ["Oct", "Dec", "Mar"]),
        (["Feb", "Jan", "Nov"], ["Nov", "Jan", "Feb"]),
        (["Jan", "Dec", "Feb", "Jan", "Nov"], ["Nov", "Dec", "Jan", "Feb"]),
        (["Oct", "Jan", "Oct"], ["Jan", "Oct"]),
        (["98-01-02", "98-06-02"], ["1998-01", "1998-06"]),
        (["2.1.10", "2.2.10", "3.2.10"], ["2.1.10", "2.2.10", "3.2.10"]),
        (["13.10.12", "14.11.12", "14.12.1"], ["13.10.12", "14.11.12", "14.12.1"]),
        (["Jan", "Jun", "Dec"], ["Jan", "Jun", "Dec"]),
        (["07/Jun/23 4:15 PM", "12/Oct/23 9:00 AM"], ["2023-06", "2023-10"]),
        (["Sat Jun  3 09:00:00 2023", "Thu Oct 12 09:00:00 2023"], ["2023-06", "2023-10"]),
        (["14.11.23", "27.12.23", "2.10.23", "30.6.23"], ["2023-06", "2023-10", "2023-11", "2023-12"]),
        (["14/06/23", "30/10/23"], ["2023-06", "2023-10"]),
        (["1500000001", "1700000002"], ["1500000001", "1700000002"]),
        (["INV-2023-06", "INV-2023-10"], ["INV-2023-06", "INV-2023-10"]),
        (["2023-17", "2023-18"], ["2023-17", "2023-18"]),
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


def test_blank_texts_are_in_no_share_and_keep_their_rows(transformer):
    said = planted(20, seed=3)[0]
    texts, shops = (
        [*said, *said, *[" ", "<p></p>", "&nbsp;\u200b"] * 20],
        ["north"] * 20 + ["south"] * 70 + ["east"] * 10,
    )
    with pytest.warns(ProtoLensWarning, match="have no answers.* 'east'"):
        summary = transformer.summarise(texts, shops, subjects=SUBJECTS)
    assert (summary.unanswered, summary.compared) == (60, ["north", "south"])
    assert summary.changes.share.tolist() == summary.changes.share_before.tolist() != []
    assert summary.subjects.set_index("subject").share[NASTY] == 0.5
    assert summary.rows.drop_duplicates("row").group.tolist() == shops


def test_nothing_that_a_summary_writes_has_a_personal_detail(saved, tmp_path, capsys):
    details = ["Mrs Quillfeather", "Dr Ashgrove", "ann@example.org", "0161 496 0000"]
    texts = [f"{detail} {PHRASES[label]}" for detail in details for label in ("bad", "good")]
    texts += [f"We met our Quillfeather. Then the {PHRASES['bad']} on day {day}." for day in range(2)]
    rows = [(text, f"2024-0{1 + at % 2}-05") for at, text in enumerate(texts)]
    table = write_csv(tmp_path / "in.csv", rows, ("text", "date"))
    for name in ("s.html", "s.csv", "s.xlsx"):
        assert main(["summary", str(saved), str(table), "--by=month", f"--out={tmp_path / name}"]) == 0
    outputs = [path.read_text() for pattern in ("s*.csv", "s.html") for path in tmp_path.glob(pattern)]
    outputs += [sheet.to_csv() for sheet in pd.read_excel(tmp_path / "s.xlsx", None).values()]
    written = "".join([*outputs, *capsys.readouterr()]).lower()
    assert [word for word in ("quillfeather", "ashgrove", "example.org", "496 0000") if word in written] == []
    assert "[name]" in (tmp_path / "s-rows.csv").read_text()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_subjects_are_in_the_encoding_of_the_texts_or_as_a_summary_wrote_them(encoding, saved, tmp_path, capsys):
    (tmp_path / "t.csv").write_text("text\nThe crêpe was cold\n", "cp1252")
    (tmp_path / "own.csv").write_text("subject,words\ncrêpes,crêpe\n", encoding)
    flags = [f"--subjects={tmp_path / 'own.csv'}", "--encoding=cp1252"]
    assert main(["summary", str(saved), str(tmp_path / "t.csv"), *flags]) == 0
    assert re.search(r"crêpes +1 +100.0%", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("cells", "flags", "status", "said"),
    [
        ([""] * 120 + ["2024-03-05", "2024-04-05"], ["--by=month"], 0, "'When' is read as dates, by month: 3 in all"),
        ([45356, 45390], ["--by=month"], 1, "could be Excel's day numbers. Name one, as in --by When --period month"),
        ([45356, 45390], ["--by=when"], 0, "as groups, in no order: 2 in all. If these are Excel's day numbers"),
        (["22-11-20", "23-02-21"], ["--by=month"], 1, "--date-order"),
        (["22-11-20", "23-02-21"], ["--by=month", "--date-order=ymd"], 0, "the year first, by month: 2 in all"),
    ],
)
def test_the_command_says_how_it_reads_the_dates(cells, flags, status, said, saved, tmp_path, capsys):
    table = write_csv(tmp_path / "t.csv", zip(TEXTS, cells, strict=False), ("text", "When"))
    assert main(["summary", str(saved), str(table), *flags]) == status
    assert said in capsys.readouterr().err


def test_rows_with_no_date_are_counted_apart_and_one_group_has_no_changes(transformer):
    with pytest.warns(ProtoLensWarning) as notices:
        summary = transformer.summarise(TEXTS, [None] * 10 + ["2024-01-05"] * 190)
    assert (len(notices), len(summary.changes), summary.sizes.tolist()) == (2, 0, [189, 10])


@pytest.fixture(scope="module")
def written(transformer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("summary")
    transformer.save(folder / "model")
    subjects = write_csv(folder / "own.csv", zip(*SUBJECTS.values(), strict=True), ("Subject", "Words"), delimiter=";")
    table = write_csv(folder / "new.csv", zip(TEXTS, DATES, strict=True), header=("text", "Sent"))
    for name in ("s.html", "s.xlsx", "s.csv"):
        flags = ["--by=month", f"--subjects={subjects}", f"--out={folder / name}"]
        assert main(["summary", str(folder / "model"), str(table), *flags]) == 0
    return folder


def test_the_workbook_and_the_csv_files_hold_the_same_tables(written):
    sheets = pd.read_excel(written / "s.xlsx", None)
    assert list(sheets) == [
        "key_points",
        "totals",
        "subjects",
        "themes",
        "changes",
        "emerging",
        "key_point_rows",
        "rows",
    ]
    assert NASTY in set(sheets["themes"].subject)
    assert f"'{NASTY}" in set(pd.read_csv(written / "s.csv").subject)
    assert pd.read_csv(written / "s-rows.csv").row.tolist() == sheets["rows"].row.tolist()
    assert set(sheets["rows"].row) == set(range(2, 202))
    assert read_subjects(written / "s.xlsx").words == read_subjects(SUBJECTS).words
    assert read_subjects(written / "s-subjects.csv").words == read_subjects(SUBJECTS).words


@pytest.mark.parametrize("width", WIDTHS)
def test_a_subjects_number_on_the_page_leads_to_its_texts(written, chromium, width):
    page = opened(chromium, (written / "s.html").as_uri(), width)
    select(page, "#totals summary")[0].click()
    assert shown(page, "#totals h3") == ["2024-03: 100 texts", "2024-09: 99 texts"]
    check_access(page, width)
    follow(page, "nav a[href='#view=subjects']")
    assert (NASTY in shown(page, "#subjects")[0], select(page, "img")) == (True, [])
    assert "An impact is" in shown(page, "#subjects")[0]
    assert not re.search(r"impact [-+]?0.00", shown(page, "#subjects")[0])
    check_access(page, width)
    for link in ("#subjects a.total", "#subjects .line a"):
        count = shown(page, link)[0].split()[0]
        follow(page, link)
        assert shown(page, ".count")[0].endswith(f" of {count} texts.")
        assert len(shown(page, ".clause")) == min(int(count), 50)
        page.back()
    follow(page, "nav a[href='#view=summary']")
    follow(page, "#changed-themes a")
    select(page, ".clause summary")[0].click()
    assert shown(page, ".whole")[0] in TEXTS
    check_access(page, width)
    for query, found in (("sink", True), ("sinks", False), ('"broken sink"', True), ('"sink broken"', False)):
        select(page, "[type=search]")[0].clear()
        select(page, "[type=search]")[0].send_keys(query)
        assert bool(shown(page, ".clause")) == found


def test_a_full_temporary_folder_gets_a_message(written, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **options: open("/dev/full", "wb", **options))  # noqa: SIM115
    assert main(["summary", str(written / "model"), str(written / "new.csv")]) == 1
    assert "name another folder in TMPDIR" in capsys.readouterr().err
