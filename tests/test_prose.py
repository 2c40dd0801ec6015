"""The column of texts is found by what it holds, where no name tells. A model wrote the texts."""

import pandas as pd
import pytest
from synthetic import write_csv

from protolens_jax import ProtoLensError, ProtoLensWarning
from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.tables import Table

SAID = [
    f"The {thing} came two days late and the box was wet." for thing in ("lamp", "sofa", "desk", "rug", "bed", "fan")
]
SHOPS = ["North Street", "Old Town"] * 3


def texts(path):
    return [record.text for record in Table(path, ColumnRequest("text"), ColumnRequest("label")).records()]


@pytest.mark.parametrize("name", ["feedback", "Visit notes", "What could we have done better?"])
@pytest.mark.parametrize("ending", [".csv", ".xlsx", ".jsonl", ".parquet"])
def test_the_one_column_of_prose_is_taken(name, ending, tmp_path):
    frame = pd.DataFrame({"Id": range(6), "Shop": SHOPS, name: SAID, "Review": [1, 0] * 3})
    path = tmp_path / f"t{ending}"
    if ending == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}[ending](path, index=False)
    with pytest.warns(ProtoLensWarning, match="the one column of prose"):
        assert texts(path) == SAID


def test_it_is_found_below_a_title_and_in_a_script_without_spaces(tmp_path):
    said = [f"{thing}が二日遅れて届き、箱は濡れていました。" for thing in "机鏡棚"]
    path = write_csv(
        tmp_path / "t.csv", [("番号", "店", "感想"), *zip(range(3), SHOPS, said, strict=False)], ("Export", 2024)
    )
    with pytest.warns(ProtoLensWarning) as notices:
        assert (texts(path), len(notices)) == (said, 2)


def test_names_and_placeholders_are_no_prose_and_an_index_has_no_name(tmp_path):
    hotels = [f"The Grand Royal Hotel Number {at}" for at in range(30)]
    frame = pd.DataFrame({"stars": 4, "hotel": hotels, "remarks": ["none"] * 18 + SAID + [f"{x}!" for x in SAID]})
    frame.to_csv(tmp_path / "t.csv")
    with pytest.warns(ProtoLensWarning, match="taken from 'remarks'"):
        assert texts(tmp_path / "t.csv") == frame.remarks.tolist()


def test_several_columns_of_prose_are_named(tmp_path):
    path = write_csv(tmp_path / "t.csv", zip(range(6), SAID, SAID[::-1], strict=True), ("id", "pros", "cons"))
    with pytest.raises(ProtoLensError, match=r"the texts could be in 'pros', 'cons'\..* --text-column"):
        texts(path)


@pytest.mark.parametrize(
    "first",
    [("Too late", "Old Town"), ("It came late.", "Quay"), ("Too late", 7), ("awful",), ("Where is it?", "Quay")],
)
def test_a_first_row_that_could_be_data_is_not_taken_for_the_header(first, tmp_path):
    rows = [row[: len(first)] for row in zip(SAID, SHOPS, strict=True)]
    with pytest.raises(ProtoLensError, match=r"could be in .* --no-header"):
        texts(write_csv(tmp_path / "t.csv", rows, first))


def test_a_sheet_is_never_chosen_by_its_prose(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for sheet in ("Notes", "Answers"):
            pd.DataFrame({"said": SAID}).to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(ProtoLensError, match="--sheet"):
        texts(tmp_path / "t.xlsx")
