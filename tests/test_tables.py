import gzip
import json
import warnings

import numpy as np
import pandas as pd
import pytest

from protolens_jax import ProtoLensError, ProtoLensWarning
from protolens_jax.data.classes import number_labels
from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.tables import Table
from protolens_jax.data.writing import write_table

TEXTS, LABELS = ["NA", 'a, "b"; c\nd é', "3.5", "null"], ["No", "x", "No", "x"]
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})


def read(path, text="", label=""):
    texts, labels = Table(path, ColumnRequest("text", text), ColumnRequest("label", label)).labelled()
    return list(texts), labels


def written(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.csv", lambda path: FRAME.to_csv(path)),
        ("t.CSV", lambda path: FRAME.to_csv(path, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n")),
        (
            "t.csv",
            lambda path: FRAME.set_axis([" Review ", "SENTIMENT"], axis=1).iloc[:, ::-1].to_csv(path, index=False),
        ),
        ("t.csv.gz", lambda path: FRAME.to_csv(path, index=False)),
        ("t.tsv", lambda path: FRAME.to_csv(path, index=False, sep="\t")),
        ("t.jsonl", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("t.parquet", lambda path: FRAME.to_parquet(path)),
        (
            "t.xlsx",
            lambda path: FRAME.assign(text=[*TEXTS[:2], 3.5, "null"]).to_excel(
                path, index=False, startrow=2, startcol=1
            ),
        ),
    ],
)
def test_every_format_gives_the_same_rows(tmp_path, name, write):
    write(tmp_path / name)
    assert read(tmp_path / name) == (TEXTS, LABELS)


@pytest.mark.parametrize(
    "content",
    [
        "Reviews, March\n\ntext,label\na,x\nb c,y\n",
        "Text\ntext;label\na;x\nb c;y",
        "sep=;\ntext;label\na;x\nb c;y",
        "text,label\n\na,x\n,\nb c,y\n\n\n",
        "text,label,,\na,x,,\nb c,y,,\n",
        "text,label\na,x,\ntext,label\nb c,y,\n",
        'text, label\na, x\n"b c", "y"\n',
        "text,label\ra,x\rb c,y\r",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    with warnings.catch_warnings(action="ignore", category=ProtoLensWarning):
        assert read(written(tmp_path, content)) == (["a", "b c"], ["x", "y"])


def test_quotation_marks_in_plain_tsv_are_text(tmp_path):
    assert read(written(tmp_path, 'text\tlabel\n"Great" film\tx\n"open\ty\n', "t.tsv"))[0] == ['"Great" film', '"open']


def test_a_long_cell_and_typed_labels(tmp_path):
    assert read(written(tmp_path, f"text,label\n{'a' * 200_000},x\n"))[0] == ["a" * 200_000]
    assert read(written(tmp_path, json.dumps({"text": 7, "label": -1}), "t.jsonl")) == (["7"], [-1])


def test_blank_cells_are_reported_by_row(tmp_path):
    with pytest.warns(ProtoLensWarning) as notices:
        assert read(written(tmp_path, 'text,label\n"a\nb",x\n ,x\nc,\nd,y\n')) == (["a\nb", "d"], ["x", "y"])
    assert [str(notice.message).split(": ")[1][:28] for notice in notices] == [
        "the text is blank in rows 3,",
        "the label is blank in rows 4",
    ]


def test_one_column_keeps_its_commas_and_its_gaps(tmp_path):
    table = Table(written(tmp_path, "text\na, b\n\nc\n\n"), ColumnRequest("text"), ColumnRequest("label"))
    assert [(record.number, record.text) for record in table.records()] == [(2, "a, b"), (3, ""), (4, "c")]


def test_flags_choose_the_columns(tmp_path):
    assert read(written(tmp_path, "text;Title;Stars\na;b;5\n"), text="title", label="STARS") == (["b"], ["5"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "review,comment,label\na,b,c\n", "more than one column.*'review', 'comment', 'label'.*--text-column"),
        ("t.csv", "words;kind\na;comment\nb;c\n", "no column is named 'text'.*'words', 'kind'"),
        ("t.csv", "text,stars\na,1\n", "no column is named 'label'"),
        ("t.csv", "text,label\nnice, quiet,x\n", "Row 2 .* more cells"),
        ("t.csv", "text,label\na,x\nb,c,d,e,f,g,h,i,x\n", "Row 3 .* more cells"),
        ("t.csv", 'text,label\n"open,x\nb,y\n', "well-formed"),
        ("t.csv", "text,label\ncafé,x\n".encode("cp1252"), "not UTF-8"),
        ("t.csv", "text,label\na,x\n".encode("utf-16"), "not UTF-8"),
        ("t.csv", "", "empty"),
        ("t.csv", "text,label\n", "no row"),
        ("t.csv", f"text,label\na,x\n{'a' * 500_001},x\n", "row 3 .* limit"),
        ("t.csv.gz", gzip.compress(b"text,label\na,x\n", mtime=0)[:-12], "Cannot read"),
        ("t.jsonl", '{"text": "a", "label": ["x", "y"]}\n{"text": "b", "label": "x"}', "mix two forms"),
        ("t.jsonl", '{"text": "a", "label": "x"}\n{"text', "Line 2"),
        ("t.xlsx", "text,label", "Cannot read"),
        ("t.parquet", "text,label", "Cannot read"),
        ("t.doc", "text,label", "must end in"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_faults_are_named(tmp_path, name, content, message):
    with pytest.raises(ProtoLensError, match=message):
        read(written(tmp_path, content, name))


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("t.csv", "id,source,text,dept\n1,web,a,b\n2,review,c,Target\n3,email,d,e\n", ["a", "c", "d"]),
        ("t.csv", "Review\na\nHappy, content\nb\n", ["a", "Happy, content", "b"]),
        ("t.csv", 'id,"Rating\n(1-5)",text\n1,5,a\n', ["a"]),
        ("t.csv", 'text\na\n""\n\n', ["a", ""]),
        ("t.jsonl", '{"text": "a"}\n{"text": null}\n', ["a", ""]),
        ("t.tsv", 'text\tlabel\n"Great\tx\nbad\ty\nit was 12"\tx\n', ['"Great', "bad", 'it was 12"']),
    ],
)
def test_no_row_is_lost(tmp_path, name, content, texts):
    table = Table(written(tmp_path, content, name), ColumnRequest("text"), ColumnRequest("label"))
    assert [record.text for record in table.records()] == texts


def test_a_label_matches_however_a_file_spells_it():
    assert number_labels(["1.0", 0, "1"], np.array([0.0, 1.0])).tolist() == [1, 0, 1]
    assert number_labels(["TRUE", False], np.array([False, True])).tolist() == [1, 0]


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx"])
def test_half_an_emoji_can_be_written(tmp_path, name):
    write_table(tmp_path / name, ["text", "label"], [[["cut \ud83d", "x"]]], types=[None, None], verbatim=False)
    assert read(tmp_path / name)[0] == ["cut \\ud83d"]
