"""Tables as labelling tools, surveys and review sites really write them."""

import datetime
import itertools
import json
import zipfile

import pandas as pd
import pyarrow.parquet
import pytest
from synthetic import planted, write_csv

from protolens_jax import ProtoLensError, ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.joining import check_same_columns, join_tables
from protolens_jax.data.ratings import as_ratings
from protolens_jax.data.tables import Table
from protolens_jax.summary.groups import read_groups

pytestmark = pytest.mark.filterwarnings("ignore::protolens_jax.ProtoLensWarning")


def labelled(path, column="", **options):
    texts, labels = Table(path, ColumnRequest("text"), ColumnRequest("label", column), **options).labelled()
    return dict(zip(texts, labels, strict=True))


def json_lines(rows):
    return "\n".join(map(json.dumps, rows))


def doccano(*labels):
    return json_lines({"id": at, "text": f"t{at}", "label": own, "Comments": []} for at, own in enumerate(labels))


def test_doccano_rows_that_nobody_has_annotated_are_left_out(tmp_path):
    (path := tmp_path / "all.jsonl").write_text(doccano(["a"], [], ["b"]))
    with pytest.warns(ProtoLensWarning, match="label is blank in rows 2"):
        assert labelled(path) == {"t0": "a", "t2": "b"}
    assert labelled(path, several=True) == {"t0": ("a",), "t2": ("b",)}
    path.write_text(doccano(["a", "b"], [], ["b"]))
    assert labelled(path) == {"t0": ("a", "b"), "t2": ("b",)}


def test_doccanos_zip_has_a_file_for_each_annotator(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        archive.writestr("one.jsonl", doccano(["a"], [], ["b"]))
        archive.writestr("two.jsonl", doccano(["a"], ["b"], ["a"]).replace('"id"', '"source": "web", "id"'))
        archive.writestr("idle.jsonl", "")
    assert labelled(path) == {"t0": "a", "t1": "b"}


def test_doccanos_zip_may_hold_csv_and_no_other_tables_are_joined(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        for name, votes in {"one": "ab", "two": "aa", "three": ["", "b"]}.items():
            rows = "".join(f"{at},t{at},{vote},\n" for at, vote in enumerate(votes))
            archive.writestr(f"{name}.csv", f"id,text,label,Comments\n{rows}")
    assert labelled(path) == {"t0": "a", "t1": "b"}
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("train.jsonl", "test.jsonl"):
            archive.writestr(name, json_lines([{"id": 1, "text": name, "label": "a"}]))
    with pytest.raises(ProtoLensError, match=r"holds 'train.jsonl', 'test.jsonl'. Unpack it"):
        labelled(path)


@pytest.mark.parametrize(
    ("more", "labels"),
    [
        ({}, [("a",), (), ("b",)]),
        ({"Comments": "none"}, [("a",), (), ("b",)]),
        ({"annotation_id": 7}, ["a", "b", "a"]),
        ({"Comments": []}, [("a", "b"), ("b",), ("a",)]),
    ],
)
def test_texts_that_share_an_id_are_all_kept(more, labels, tmp_path):
    rows = [{"id": 1, "text": text, "label": label} | more for text, label in zip("xyz", labels, strict=True)]
    (path := tmp_path / "t.jsonl").write_text(json_lines(rows))
    assert labelled(path) == dict(zip("xyz", labels, strict=True))


def test_a_column_of_answers_does_not_make_a_table_prodigys(tmp_path):
    rows = [("x", "a", "ignore"), ("y", "b", "reject"), ("z", "a", "ask again")]
    assert labelled(write_csv(tmp_path / "t.csv", rows, ("text", "label", "answer"))) == {"x": "a", "y": "b", "z": "a"}


def test_tables_that_go_together_take_the_same_columns_and_one_type_of_label(tmp_path):
    def table(name, header, *rows):
        return Table(write_csv(tmp_path / name, rows, header), ColumnRequest("text"), ColumnRequest("label"))

    first, both = table("a.csv", ("text", "topic"), ("x", 1)), ("text", "Topic", "label")
    for tables in itertools.permutations([first, table("b.csv", both, ("y", 1, "mail"))]):
        with pytest.raises(ProtoLensError, match=r"'topic' in .*a.csv, but from 'label' in .*b.csv.* --label-column"):
            check_same_columns(tables)
    check_same_columns([first, table("suggested.csv", both, ("y", "", 2))])
    (path := tmp_path / "c.jsonl").write_text(json_lines({"text": "z", "label": label} for label in (1.0, 3)))
    numbers = Table(path, ColumnRequest("text"), ColumnRequest("label"))
    assert (numbers.labelled().labels, join_tables([first, numbers]).labels) == ([1, 3], ["1", "1", "3"])
    with pytest.raises(ProtoLensError, match="no label in common"):
        join_tables([first, table("d.csv", ("text", "category"), ("y", "mail"))])


def test_a_strict_workbook_and_a_date_out_of_range_are_named(tmp_path):
    pd.DataFrame({"text": ["x"], "label": ["a"]}).to_excel(tmp_path / "plain.xlsx")
    usual, strict = b"schemas.openxmlformats.org/spreadsheetml/2006", b"purl.oclc.org/ooxml/spreadsheetml"
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as plain, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as book:
        for name in plain.namelist():
            book.writestr(name, plain.read(name).replace(usual, strict))
    with pytest.raises(ProtoLensError, match=r"Strict Open XML.* Save it as"):
        labelled(tmp_path / "t.xlsx")
    never = pyarrow.array([4_000_000], pyarrow.date32())
    pyarrow.parquet.write_table(pyarrow.table({"text": ["x"], "label": ["a"], "ends": never}), tmp_path / "t.parquet")
    with pytest.raises(ProtoLensError, match=r"column 'ends' .* outside the years"):
        labelled(tmp_path / "t.parquet")


def test_label_studio_has_a_column_for_each_question(tmp_path):
    def task(text, **answers):
        results = [{"from_name": name, "value": {"choices": [answer]}} for name, answer in answers.items()]
        return {"id": text, "data": {"text": text}, "annotations": [{"result": results}]}

    (path := tmp_path / "tasks.json").write_text(
        json.dumps([task("x", kind="a"), task("y", junk="spam"), task("z", kind="b", junk="ham")])
    )
    assert labelled(path, "kind") == {"x": "a", "z": "b"}
    with pytest.raises(ProtoLensError, match="'kind', 'junk'"):
        labelled(path)


@pytest.mark.parametrize(("form", "label"), [('[{{"taxonomy": [["A", "{}"]]}}]', "A > 2"), ('[{{"rating": {}}}]', 2)])
def test_label_studios_rows_for_one_task_give_their_majority(form, label, tmp_path):
    rows = [(at, at, 7, "x", form.format(vote)) for at, vote in enumerate([1, 2, 2])]
    path = write_csv(tmp_path / "t.csv", rows, ("annotation_id", "annotator", "id", "text", "topic"))
    assert Table(path, ColumnRequest("text"), ColumnRequest("label")).labelled().labels == [label]


def test_prodigys_rejections_are_the_other_class_and_its_choices_win(tmp_path):
    answers = ["accept", "reject", "ignore"]
    (path := tmp_path / "p.jsonl").write_text(json_lines({"text": x, "label": "LATE", "answer": x} for x in answers))
    assert labelled(path) == {"accept": "LATE", "reject": "not LATE"}
    path.write_text(json_lines({"text": x, "label": "Topic?", "accept": ["a"], "answer": x} for x in answers))
    assert labelled(path) == {"accept": "a"}


def test_surveys_lose_their_second_header_and_their_previews(tmp_path):
    monkey = [("", "Response", "Open-Ended Response"), (1, "No", "x")]
    assert labelled(write_csv(tmp_path / "m.csv", monkey, ("Respondent ID", "label", "text"))) == {"x": "No"}
    qualtrics = [("Response Type", "Response ID", "Q1", "Q2"), ("Survey Preview", 1, "No", "x"), ("IP", 2, "Yes", "y")]
    assert labelled(write_csv(tmp_path / "q.csv", qualtrics, ("Status", "ResponseId", "label", "text"))) == {"y": "Yes"}


def test_a_class_label_has_its_names_and_minus_one_is_none(tmp_path):
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["bad", "good"]}}}}
    table = pyarrow.table({"text": list("xyz"), "label": [0, -1, 1]}, metadata={"huggingface": json.dumps(features)})
    pyarrow.parquet.write_table(table, path := tmp_path / "t.parquet")
    assert labelled(path) == {"x": "bad", "z": "good"}
    assert labelled(path, classes=[0, 1]) == {"x": 0, "z": 1}


def test_ratings_as_sites_write_them():
    written = [
        "Rated 4 out of 5 stars",
        "4.0/5.0",
        "4 - Satisfied",
        "4,0 von 5 Sternen",
        "Good (4)",
        "4 stars out of 5",
    ]
    assert as_ratings(written).tolist() == [4.0] * len(written)
    for odd in ("3-4", "7/5", "2024-03-01", "Great", "1,200"):
        with pytest.raises(ProtoLensError, match="not ratings"):
            as_ratings([odd])


def test_a_total_is_no_rating(stars, tmp_path):
    rows = [(f"t{at}", at % 5 + 1) for at in range(20)]
    with pytest.warns(ProtoLensWarning, match="totals under the table"):
        assert len(labelled(write_csv(tmp_path / "t.csv", [*rows, ("Total", 60), ("Average", 3.1)]))) == 20
    assert len(labelled(write_csv(tmp_path / "t.csv", [("Total", 1), *rows, ("Average", 3)]))) == 22
    with pytest.raises(ProtoLensError, match="from 1 to 5, but not 60"):
        as_ratings([*(rating for _, rating in rows), 60])
    with pytest.raises(ProtoLensError, match="from 1 to 5, but not 60"):
        stars.score(["a", "b"], [3, 60])
    assert len(as_ratings([5] * 30 + [4, 1])) == 32


@pytest.mark.parametrize(
    ("cells", "names", "reading"),
    [
        (["5.10.20", "5.9.21", "5.9.20"], ["5.9.20", "5.9.21", "5.10.20"], "versions"),
        (["1.10", "1.9"], ["1.9", "1.10"], "versions"),
        (["05.09.20", "06.03.21"], ["2020-09", "2021-03"], "day first"),
        (["Nov-99", "Mar-00"], ["1999-11", "2000-03"], "months and years"),
        (["01 3, 2014", "07 1, 2014"], ["2014-01", "2014-07"], "month first"),
        (["Reviewed in Peru on July 7, 2021", "Reviewed on 3 March 2021"], ["2021-03", "2021-07"], "by month"),
        (["Wed Oct 10 20:19:24 +0000 2018", "2018-03-01T10:00:00Z"], ["2018-03", "2018-10"], "dates"),
        (["Shop 1", "May Road"], ["Shop 1", "May Road"], "in no order"),
    ],
)
def test_a_column_is_read_as_a_whole(cells, names, reading):
    groups = read_groups(cells, len(cells))
    assert groups.names == names
    assert reading in groups.reading


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["Mar 13", "Apr 14"], "a day or a year"),
        (["13 Mar", "14 Apr"], "no year"),
        (["24-03-01", "24-03-15"], "the day or the year"),
        (["24-Mar-05", "24-Apr-28"], "the day or the year"),
        (["18-01-01", "24-07-01"], "the day or the year"),
        (["21-12-19", "22-01-19", "22-02-20"], "the day or the year .* --date-order"),
        ([datetime.datetime(2024, 2, 6), datetime.datetime(2024, 9, 6), "17/06/2024"], "half converted"),
        (["2024-06-02 00:00:00", "2024-06-09 00:00:00", "6/17/2024"], "half converted"),
        (["2024-01-01", "2024-02-01", "word " * 500], r"\.\.\.' in row 2"),
    ],
)
def test_ambiguous_dates_get_a_question(cells, message):
    with pytest.raises(ProtoLensError, match=message):
        read_groups(cells, len(cells))


@pytest.mark.parametrize(
    ("cells", "reading"),
    [
        ([1388707200, 1404172800], "Unix times in seconds"),
        (["1388707200000", "1404172800000"], "milliseconds"),
        ([41642, "41821.5"], "Excel's day numbers"),
    ],
)
def test_bare_numbers_are_dates_only_with_a_period(cells, reading):
    as_dates, as_groups = read_groups(cells, 2, "month"), read_groups(cells, 2)
    assert (as_dates.names, reading in as_dates.reading) == (["2014-01", "2014-07"], True)
    assert (as_groups.names, reading in as_groups.advice) == (cells, True)


@pytest.mark.parametrize(("order", "days"), [("dmy", "2012-11-10"), ("mdy", "2012-10-11"), ("ymd", "2010-11-12")])
def test_the_order_of_a_dates_numbers_can_be_named(order, days):
    assert read_groups(["10/11/12"], 1, "day", date_order=order).names == [days]
    with pytest.raises(ProtoLensError, match="is not a date"):
        read_groups(["10/11/12", "13/13/13"], 2, date_order=order)


def test_a_repeated_row_counts_once_and_two_people_count_twice(saved, tmp_path, capsys):
    rows = [*enumerate(["Great", "Great"]), *[(2, planted(1)[0][0])] * 5]
    assert main(["summary", str(saved), str(write_csv(tmp_path / "t.csv", rows, ("id", "text")))]) == 0
    shown = capsys.readouterr()
    assert "Of 3 texts" in shown.out
    assert "4 rows repeat" in shown.err


def test_a_summary_as_csv_is_written_whole_or_not_at_all(saved, data_folder, tmp_path, monkeypatch):
    (out := tmp_path / "summary.csv").write_text("old")
    whole = pd.DataFrame.to_numpy

    def full(table, *arguments, **options):
        if "clause" in table:
            raise OSError("No space left on device")
        return whole(table, *arguments, **options)

    monkeypatch.setattr(pd.DataFrame, "to_numpy", full)
    assert main(["summary", str(saved), str(data_folder / "test.csv"), "--out", str(out)]) == 1
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("summary.csv", "old")]
