"""Files as they come: encodings, no header, titles, other formats, and sizes."""

import gzip
import os
import threading

import pytest
import xlsxwriter

from protolens_jax import ProtoLensError, ProtoLensWarning
from protolens_jax.config.settings import DataConfig
from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.datasets import load_dataset
from protolens_jax.data.source import MAX_LINE, ReadOptions
from protolens_jax.data.tables import Table


def table(path, content=None, text="", label="", **form):
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Table(path, ColumnRequest("text", text), ColumnRequest("label", label), ReadOptions(**form))


def texts(*arguments, **options):
    return [record.text for record in table(*arguments, **options).records()]


def pairs(*arguments, **options):
    return list(zip(*table(*arguments, **options).labelled(), strict=True))


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for place, value in cells.items():
                sheet.write(place, value)
    return path


@pytest.mark.parametrize(("name", "encoding"), [("t.csv", "cp1252"), ("t.txt", "utf-16"), ("t.csv", "utf-16-le")])
def test_an_encoding_is_named_and_never_guessed(tmp_path, name, encoding):
    content = "text\tlabel\r\nit\u2019s a café\tgood\r\n".encode(encoding)
    with pytest.raises(ProtoLensError, match="--encoding"):
        texts(tmp_path / name, content)
    assert pairs(tmp_path / name, encoding=encoding) == [("it\u2019s a café", "good")]
    with pytest.raises(ProtoLensError, match="no encoding 'klingon'"):
        texts(tmp_path / name, encoding="klingon")


@pytest.mark.parametrize("separator", ",;\t")
def test_columns_go_by_number_without_a_header(tmp_path, separator):
    path, content = tmp_path / "t.csv", "ham,See you\nspam,Win now\n".replace(",", separator)
    with pytest.raises(ProtoLensError, match="--no-header"):
        texts(path, content)
    assert pairs(path, text="2", label="1", header=False) == [("See you", "ham"), ("Win now", "spam")]
    with pytest.raises(ProtoLensError, match="from 1 to 2"):
        texts(path, text="3", header=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Please call me,message\nGreat room,praise\nDirty sheets,complaint\n", "row 1 .* header or data.*--no-header"),
        ("Please call me back,text\nGreat room,email\n", "row 1 .* header or data"),
        ("请给我回电话,message\n房间很干净,praise\n", "row 1 .* header or data"),
        ("Review,,\nid,verbatim,label\n1,Great room,x\n", "row 1 .* header or a title"),
        ("Comment\nid,Feedback\n1,Great room\n", "row 1 .* header or a title"),
        ("Comment,exported\nname,text\nAnn,great\n", "rows 1 and 2 could each be the header"),
        ("17,comment\n18,it was a great room\n", "row 1 .* header or data"),
        ("Review,March\n\nid,comment\nab,nice\n", "rows 1 and 3 could each be the header"),
    ],
)
def test_a_doubtful_header_is_put_to_the_user(tmp_path, content, message):
    with pytest.raises(ProtoLensError, match=message):
        texts(tmp_path / "t.csv", content)


@pytest.mark.parametrize("title", ["Comment,exported 2024-03-01", "Review", "Text", "Message,,\n"])
@pytest.mark.parametrize("name", ["text", "body"])
def test_a_title_is_not_the_header(tmp_path, title, name):
    content = f"{title}\nid,{name}\n1,great room\n2,dirty sheets\n"
    if name == "body" and "exported" in title:
        with pytest.raises(ProtoLensError, match="could"):
            texts(tmp_path / "t.csv", content)
    else:
        with pytest.warns(ProtoLensWarning, match="above the header"):
            assert texts(tmp_path / "t.csv", content) == ["great room", "dirty sheets"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,created_at,content\n1,2024-01-01 10:00:00,房间很脏\n", ["房间很脏"]),
        ("product name,review\nBlue cotton shirt,Great\n", ["Great"]),
        ("review,2023,2024\nGreat,1,2\n", ["Great"]),
        ("sender,type,message\nAnn,text,Hello\nBob,image,Look\n", ["Hello", "Look"]),
        ("review,label\ntext,x\nBad food,y\n", ["text", "Bad food"]),
    ],
)
def test_an_ordinary_header_is_not_doubted(tmp_path, content, expected):
    assert texts(tmp_path / "t.csv", content) == expected


def test_without_a_header_the_separator_is_not_one_inside_the_cells(tmp_path):
    assert texts(tmp_path / "t.csv", '1,"Great; really",x\n2,"Bad; awful",y', "2", header=False)[0] == "Great; really"
    assert texts(tmp_path / "t.csv", "Great room, kind\nBad\n", "1", header=False) == ["Great room, kind", "Bad"]


def test_a_value_is_not_the_header(tmp_path):
    assert texts(tmp_path / "t.csv", "channel,message\ntext,call me back\nemail,a fine room\n") == [
        "call me back",
        "a fine room",
    ]


def test_real_line_breaks_are_no_stray_quotes(tmp_path):
    for text in ("Nice, clean\nbut loud", "Nice,clean and really very quiet\nbut loud"):
        assert texts(tmp_path / "t.csv", f'text,label\n"{text}",x\n') == [text]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("t.txt", "Great room, kind staff\nBad food, rude staff\n", ["Great room, kind staff", "Bad food, rude staff"]),
        ("t.txt", 'text\n"Clean" is not it\n\nNo, comment\n', ['"Clean" is not it', "", "No, comment"]),
        ("t.txt", "Nice, comment\nok\n", ["Nice, comment", "ok"]),
        ("t.txt", "Export\nid\treview\n1\ta\n2\tb\t\n", ["a", "b"]),
        ("t.txt", 'text\n"a, b"\n"c\nd"\n', ["a, b", "c\nd"]),
        (
            "t.txt",
            "It cost 1,200 dollars\nNo call, text, or mail\n",
            ["It cost 1,200 dollars", "No call, text, or mail"],
        ),
        ("t.txt", "label,text\n__label__x,a b\n", ["a b"]),
        ("t.txt", "id,text\n1,a\n", ["a"]),
        ("t.json", '\n[{"text": "a"},\n {"text": "b", "id": 1}]', ["a", "b"]),
        ("t.json", '{"text": "a"}\n{"text": "b"}\n', ["a", "b"]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*above the header")
def test_lines_and_json(tmp_path, name, content, expected):
    assert texts(tmp_path / name, content) == expected


def test_fasttext(tmp_path):
    assert pairs(tmp_path / "t.txt", "__label__a one, two\n__label__b three\n") == [("one, two", "a"), ("three", "b")]
    assert pairs(tmp_path / "t.train", "__label__a __label__b one\n__label__b two") == [
        ("one", ("a", "b")),
        ("two", ("b",)),
    ]


def test_a_folder_of_classes_also_as_a_runs_data(tmp_path):
    for name in (f"{split}/{label}/{n}.txt" for split in ("train", "test") for label in "ab" for n in range(2)):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")
    (tmp_path / "test" / "a" / ".DS_Store").write_bytes(b"\xff")
    assert pairs(tmp_path / "test")[1:3] == [("test/a/1.txt", "a"), ("test/b/0.txt", "b")]
    assert len(load_dataset(DataConfig(path=str(tmp_path)), 0, tmp_path).test) == 4
    with pytest.raises(ProtoLensError, match="not one with a folder of text files"):
        texts(tmp_path)


@pytest.mark.parametrize(
    "content", ["id;text\n1;a\n2;b\n", "a\nb\n", '{"text": "a"}\n{"text": "b"}', '[ {"text": "a"}, {"text": "b"}]']
)
def test_standard_input(content, monkeypatch, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[content], daemon=True).start()
    with pipe.open() as stream:
        monkeypatch.setattr("sys.stdin", stream)
        assert texts(type(pipe)("-")) == ["a", "b"]


def test_columns_are_joined_in_the_order_given_and_empty_ones_ignored(tmp_path):
    found = table(tmp_path / "t.csv", "title,body,,\nLate,two hours,,\n,fine,,\n", text=("body", "Title"))
    assert ([record.text for record in found.records()], found.names) == (
        ["two hours\n\nLate", "fine"],
        ["title", "body"],
    )
    remembered = Table(tmp_path / "t.csv", ColumnRequest("text", usual=found.text_name), ColumnRequest("label"))
    assert remembered.text_columns == [1, 0]


def test_a_workbook_is_read_by_what_it_holds(tmp_path):
    path = workbook(
        tmp_path / "t.xlsx", Notes={"XFD1048576": "far"}, Data={"B1": "text", "XFD1": " ", "B2": "a\r\nb", "D2": 0}
    )
    assert [(record.text, record.cells) for record in table(path).records()] == [("a\r\nb", ["a\r\nb", 0])]
    assert texts(path, text="2", header=False, sheet="data") == ["text", "a\r\nb"]
    workbook(path, May={"A1": "text", "A2": "a"}, June={"A1": "text", "A2": "b"})
    with pytest.raises(ProtoLensError, match=r"'May', 'June'.*--sheet"):
        texts(path)
    assert texts(path, sheet="June") == texts(path, sheet="2") == ["b"]
    with pytest.raises(ProtoLensError, match="no sheet 'July'"):
        texts(path, sheet="July")


@pytest.mark.parametrize("name", ["t.csv.gz", "t.jsonl.gz", "t.txt.gz"])
def test_a_huge_line_is_refused_before_its_end(tmp_path, name):
    cut_short = gzip.compress(b"a" * 2 * MAX_LINE, 1)[:-20]
    with pytest.raises(ProtoLensError, match=r"Line 1 .* limit"):
        texts(tmp_path / name, cut_short)
