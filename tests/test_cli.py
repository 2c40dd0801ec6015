import csv
import io
import json
import re

import openpyxl
import pandas as pd
import pytest
from synthetic import finish, planted, settings, write_csv

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.main import main

ROWS = [["007", "a filthy broken sink"], ["2", ""], ["-3", "=1+1 lovely sunny terrace"], ["4", "NA"], ["5", "a\rb"]]


@pytest.fixture
def run(capsys):
    def call(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status, capsys.readouterr()
        return capsys.readouterr()

    return call


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "new.csv", ROWS, header=("id", "Text"), delimiter=";")


def test_train_then_eval_and_edit(run, tmp_path):
    data = write_csv(tmp_path / "train.csv", zip(*planted(240), strict=True), header=("Remark", "Mood"))
    options = [f"--set={name}={value}" for name, value in settings("transformer").items()]
    command = [
        "train",
        data,
        "--out",
        tmp_path / "model",
        "--text-column",
        "remark",
        "--label-column",
        "mood",
        *options,
    ]
    out, err = run(*command)
    assert "Validation (24 rows)" in out
    assert "Epoch 4" in err
    assert "Epoch" not in out
    assert (tmp_path / "model" / "report.html").exists()
    assert "--overwrite" in run(*command, status=1).err

    rows = zip(*map(list.__add__, planted(30), planted(24, seed=1)), strict=True)
    mixed = write_csv(tmp_path / "mixed.csv", rows)
    scores = json.loads(run("eval", tmp_path / "model", mixed, "--json", "--report", tmp_path / "r.html").out)
    assert (scores["accuracy"] > 0.95, scores["trained_on"]["rows"]) == (True, 30)
    assert sum(map(sum, scores["confusion_matrix"])) == 24
    for edit in (["remove", 1, 2], ["add", "broken old sink", "BAD"], ["prune"], ["refit"], ["name", 0, "Mine"]):
        out, _ = run("edit", edit[0], tmp_path / "model", *edit[1:], "--data", data, "--out", tmp_path / edit[0])
        assert f"Accuracy on {24 if edit[0] == 'name' else 12} held-out rows" in out  # Half choose the penalty.
    assert [p.id for p in ProtoLensClassifier.load(tmp_path / "remove").prototypes()] == [0, 3, 4, 5]
    assert '"broken old sink" (typed)' in run("prototypes", tmp_path / "add").out
    assert json.loads(run("prototypes", tmp_path / "name", "--format", "jsonl").out.splitlines()[0])["name"] == "Mine"


def test_predict_keeps_columns_and_rows(run, saved, transformer, table):
    out, err = run("predict", saved, table)
    header, *rows = csv.reader(io.StringIO(out, newline=""))
    assert header == ["id", "Text", "predicted_label", "probability_bad", "probability_good"]
    assert [row[0] for row in rows] == ["007", "2", "-3", "4", "5"]
    assert [row[1:3] for row in rows[:3]] == [[ROWS[0][1], "bad"], ["", ""], ["'" + ROWS[2][1], "good"]]
    assert float(rows[3][4]) == pytest.approx(transformer.predict_proba(["NA"])[0, 1], abs=1e-5)
    assert "blank in rows 3" in err
    assert "\n-3,=1+1" in run("predict", saved, table, "--verbatim").out


def test_predict_writes_each_format(run, saved, table, tmp_path):
    readers = {
        ".tsv": lambda p: pd.read_csv(p, sep="\t"),
        ".jsonl": lambda p: pd.read_json(p, lines=True),
        ".parquet": pd.read_parquet,
        ".xlsx": pd.read_excel,
    }
    for ending, read in readers.items():
        assert run("predict", saved, table, "--out", tmp_path / f"out{ending}").out == ""
        assert read(tmp_path / f"out{ending}")["predicted_label"].fillna("").tolist()[:3] == ["bad", "", "good"]
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B4"]
    assert (cell.value, cell.data_type) == (ROWS[2][1], "s")


def test_explain_a_text_or_a_file(run, saved, table, tmp_path, monkeypatch):
    out = run("explain", saved, "the \x1b[2J\x07filthy broken sink").out
    assert out.startswith("bad (")
    assert "resembles" in out
    assert "\\x1b" in out
    assert "\x1b" not in out
    run("explain", saved, table, "--out", tmp_path / "e.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "e.jsonl").read_text().splitlines()]
    assert [(line["row"], line["text"]) for line in lines] == [(n, text) for n, (_, text) in enumerate(ROWS, 2)]
    assert not any(reason["key_words"] for line in lines for reason in line["reasons"])
    compact = json.loads(run("explain", saved, ROWS[0][1], "--format=jsonl", "--compact", "--key-words").out)
    assert "evidence" not in compact
    assert compact["reasons"][0]["key_words"]
    assert "*" in out
    assert "*" not in run("explain", saved, ROWS[0][1], "--no-key-words").out
    run("explain", saved, "--limit", 2, table, "--out", tmp_path / "e.html")
    assert (tmp_path / "e.html").read_text().count('<article class="pl-case"') == 2
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[4;36m" in run("explain", saved, "--text", "filthy broken sink.csv").out


def test_a_report_names_its_sources_and_the_rows_of_the_file(run, saved, tmp_path):
    data = write_csv(tmp_path / "test.csv", [[ROWS[0][1], "bad"], ["", "bad"], [ROWS[0][1], "good"]])
    run("eval", saved, data, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert re.findall(r'id="row-(\d+)"', page) == ["2", "4"]
    assert ["Mistake: labelled" in case for case in page.split('<article class="pl-case"')[1:]] == [False, True]
    assert all(f"<bdi>{path.name}</bdi>" in page and str(path.parent) not in page for path in (saved, data))
    assert "This is a mistake: it is labelled good" in run("explain", saved, data).out


def test_faults_get_one_message_and_no_output(run, saved, table, tmp_path):
    unseen = write_csv(tmp_path / "unseen.csv", [["a", "neutral"]])
    late = write_csv(tmp_path / "late.csv", [["a", "bad"]] * 9000 + [["a" * 500_001, "bad"]])
    wide = write_csv(tmp_path / "wide.csv", [["a " * 20_000, "bad"]])
    faults = {
        "'neutral'": ["eval", saved, unseen],
        "row 9002": ["predict", saved, late],
        "does not fit in .xlsx": ["predict", saved, wide, "--out", tmp_path / "out.xlsx"],
        "also the input": ["predict", saved, table, "--out", table],
        "Cannot write": ["train", unseen, "--out", unseen / "model"],
        "gs:// address": ["train", unseen, "--out", "gs://bucket/model"],
        "s3:// address": ["predict", saved, table, "--out", "s3://bucket/out.csv"],
        "both name": ["eval", saved, unseen, "--out", tmp_path / "x", "--report", tmp_path / "x"],
        "form of JSON": ["explain", saved, "a text", "--compact"],
        "no file": ["explain", saved, "mistyped.csv"],
        "no model folder": ["predict", tmp_path / "nothing", table],
        "Did you mean train.epochs": ["train", unseen, "--out", tmp_path / "m", "--set", "epochs=3"],
    }
    for message, command in faults.items():
        out, err = run(*command, status=1)
        assert (out, err.count("\n")) == ("", 1)
        assert message in err


def test_help_needs_no_heavy_import(python):
    code = (
        "import sys, contextlib; from protolens_jax.cli.main import main\n"
        "with contextlib.suppress(SystemExit): main(['train', '--help'])\n"
        "assert not {'jax', 'numpy', 'pandas', 'sklearn'} & set(sys.modules)"
    )
    assert "examples:\n  protolens train" in finish(python("-c", code))
