"""Files as labelling tools, survey tools, pandas and spreadsheets save them."""

import json

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from synthetic import write_csv

from protolens_jax import ProtoLensError, ProtoLensWarning
from protolens_jax.data.classes import find_classes
from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.source import ReadOptions
from protolens_jax.data.tables import Table

PAIRS = [("No parcel yet", "late"), ("It is cracked", "damaged"), ("Charged twice", "billing")]
FRAME = pd.DataFrame(PAIRS, columns=["text", "label"])


def table(path, content=None, text="", label="", classes=(), **form):
    if content is not None:
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return Table(path, ColumnRequest("text", text), ColumnRequest("label", label), ReadOptions(**form), classes)


def pairs(*arguments, **options):
    return list(zip(*table(*arguments, **options).labelled(), strict=True))


def texts(*arguments, **options):
    return [record.text for record in table(*arguments, **options).records()]


def task(text, *answers, **more):
    results = ([{"from_name": "why", "type": "choices", "value": {"choices": list(own)}}] for own in answers)
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": result, **more} for result in results]}


def test_label_studios_csv_has_lists_among_bare_labels(tmp_path):
    path = write_csv(tmp_path / "t.csv", [("a", "late"), ("b", json.dumps({"choices": ["late", "billing"]}))])
    assert pairs(path) == [("a", ("late",)), ("b", ("late", "billing"))]


def test_label_studios_json_needs_no_option(tmp_path):
    assert pairs(tmp_path / "t.json", [task(text, [label]) for text, label in PAIRS]) == PAIRS
    assert pairs(tmp_path / "t.json", label="why") == PAIRS
    tasks = [
        task("a", "x", "y", "y"),
        task("b", "xy"),
        task("c", "x", "y"),
        task("d", "x", was_cancelled=True),
        task("e"),
    ]
    with pytest.warns(ProtoLensWarning, match="blank in rows 3, 4, 5"):
        assert pairs(tmp_path / "t.json", tasks) == [("a", ("y",)), ("b", ("x", "y"))]


def test_nested_fields_are_named_with_dots(tmp_path):
    rows = [{"ticket": {"body": text, "tags": [{"name": label}]}} for text, label in PAIRS]
    with pytest.raises(ProtoLensError, match=r"'ticket\.body'"):
        texts(tmp_path / "t.jsonl", "\n".join(map(json.dumps, rows)))
    assert pairs(tmp_path / "t.jsonl", text="ticket.body", label="ticket.tags.0.name") == PAIRS


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_every_json_of_pandas(tmp_path, orient):
    assert pairs(tmp_path / "t.json", FRAME.to_json(orient=orient)) == PAIRS


def test_records_under_a_key(tmp_path):
    records = FRAME.to_dict("records")
    for document in ({"data": records}, {"count": 3, "result": {"rows": records}}, FRAME.to_dict("list")):
        assert pairs(tmp_path / "t.json", document) == PAIRS
    assert pairs(tmp_path / "t.json", records[0]) == PAIRS[:1]
    with pytest.raises(ProtoLensError, match="several keys: 'train', 'test'"):
        texts(tmp_path / "t.json", {"train": records, "test": records})


def test_only_what_was_accepted_in_prodigy_is_learned(tmp_path):
    rows = FRAME.assign(answer=["reject", "accept", "ignore"])
    with pytest.warns(ProtoLensWarning, match="rejected or ignored in rows 1, 3, so these 2 are"):
        assert pairs(tmp_path / "t.jsonl", rows.to_json(orient="records", lines=True)) == PAIRS[1:2]
    chosen = [{"text": text, "accept": [label], "answer": "accept"} for text, label in PAIRS]
    assert pairs(tmp_path / "t.jsonl", "\n".join(map(json.dumps, chosen))) == PAIRS


def test_qualtrics_has_further_header_rows(tmp_path):
    wording, ids = ("Start Date", "What happened?", "Why?"), [json.dumps({"ImportId": f"QID{n}"}) for n in range(3)]
    rows, header = [("2026-03-02", *pair) for pair in PAIRS], ("StartDate", "Q1", "Q2")
    pd.DataFrame([wording, *rows], columns=header).to_excel(tmp_path / "t.xlsx", index=False)
    for path in (write_csv(tmp_path / "t.csv", [wording, ids, *rows], header), tmp_path / "t.xlsx"):
        with pytest.warns(ProtoLensWarning, match="further header row"):
            assert pairs(path, text="Q1", label="Q2") == PAIRS


@pytest.mark.parametrize("word", ["nan", "NaN", "NULL", "<NA>", "#N/A", r"\N"])
def test_what_programs_write_for_nothing_is_no_label(tmp_path, word):
    path = write_csv(tmp_path / "t.csv", [("Who knows", word), *PAIRS])
    with pytest.warns(ProtoLensWarning, match="label is blank in rows 2"):
        assert pairs(path) == PAIRS
    assert pairs(path, classes=[word])[0] == ("Who knows", word)


@pytest.mark.parametrize("word", ["NA", "None", "n/a", "-"])
def test_a_word_that_could_be_a_class_is_put_to_the_user(tmp_path, word):
    path = write_csv(tmp_path / "t.csv", [*PAIRS, ("Who knows", word)])
    with pytest.raises(ProtoLensError, match=r"row 5 .* --na-labels class or --na-labels missing"):
        pairs(path)
    assert pairs(path, na_labels="class")[-1] == ("Who knows", word)
    with pytest.warns(ProtoLensWarning, match="label is blank in rows 5"):
        assert pairs(path, na_labels="missing") == PAIRS


@pytest.mark.parametrize("separator", ",;|#/+")
def test_joined_labels_are_refused_with_both_ways_on(tmp_path, separator):
    path = write_csv(tmp_path / "t.csv", [*PAIRS, ("Late and cracked", f"late{separator}damaged")])
    with pytest.raises(ProtoLensError, match=f"--label-separator '[{separator}]'.* none"):
        find_classes(table(path).labelled().labels)
    assert len(find_classes(table(path, label_separator=separator).labelled().labels)[0]) == 3
    assert len(find_classes(table(path, label_separator="none").labelled().labels, separator="none")[0]) == 4
    assert len(find_classes([f"Food{separator} drink", f"Food{separator} other", "Travel"])[0]) == 3


@pytest.mark.parametrize(
    ("content", "row"),
    [
        ('text\n"The lamp is late\nThe vase broke\nThe screen is 27"\nCharged twice\n', 2),
        ('id,text,label\n0,a,x\n1,"Great,x\n2,only 20",y\n3,b,y\n', 3),
    ],
)
def test_a_stray_quote_is_refused_with_both_ways_on(tmp_path, content, row):
    with pytest.raises(ProtoLensError, match=rf"In row {row} .* --quotes text .* --quotes csv"):
        texts(tmp_path / "t.csv", content)
    assert len(texts(tmp_path / "t.csv", quotes="text")) == 4 > len(texts(tmp_path / "t.csv", quotes="csv"))


@pytest.mark.parametrize(
    "cells", [["Hello,\nIt is late", "Fine"], ["Late\n\nAgain", "Fine"], ["Late\nAgain", "Fine, thanks"]]
)
def test_real_line_breaks_in_one_column_are_no_stray_quotes(tmp_path, cells):
    assert texts(write_csv(tmp_path / "t.csv", ([cell] for cell in cells), ["text"])) == cells


def test_a_formula_is_its_saved_value_or_is_refused(tmp_path):
    book, formula = openpyxl.Workbook(), '="It is "&"late"'
    for row in (["text", "label"], ["Fine", "a"], [formula, "b"]):
        book.active.append(row)
    book.save(tmp_path / "none.xlsx")
    for name, value in (("zero", 0), ("saved", "It is late")):
        with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as other:
            (sheet := other.add_worksheet()).write_column("A1", ["text", "Fine"])
            sheet.write_formula("A3", formula, None, value)
    for name in ("none", "zero"):
        with pytest.raises(ProtoLensError, match=r"Row 3 .* Open the workbook .* and save it"):
            texts(tmp_path / f"{name}.xlsx")
    assert texts(tmp_path / "saved.xlsx") == ["Fine", "It is late"]


def test_columns_named_with_a_comma_are_joined_and_stay_apart(tmp_path):
    found = table(tmp_path / "t.csv", "title,body\nMy order,It is late\n", text=("title,body",))
    assert [(r.text, r.cells) for r in found.records()] == [("My order\n\nIt is late", ["My order", "It is late"])]
