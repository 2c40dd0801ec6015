"""Tables as labelling tools, surveys and review sites really write them."""

import json
import zipfile

import pandas as pd
import pyarrow.parquet
import pytest
from synthetic import planted, write_csv

from protolens_jax import ProtoLensError, ProtoLensWarning
from protolens_jax.cli.main import main
from protolens_jax.data.header import ColumnRequest
from protolens_jax.data.labels import as_ratings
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
        archive.writestr("two.jsonl", doccano(["a"], ["b"], ["a"]))
    assert labelled(path) == {"t0": "a", "t1": "b"}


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
        ([1388707200, 1404172800], ["2014-01", "2014-07"], "Unix times in seconds"),
        (["1388707200000", "1404172800000"], ["2014-01", "2014-07"], "milliseconds"),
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
        (["2024-01-01", "2024-02-01", "word " * 500], r"\.\.\.' in row 2"),
    ],
)
def test_ambiguous_dates_get_a_question(cells, message):
    with pytest.raises(ProtoLensError, match=message):
        read_groups(cells, len(cells))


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
