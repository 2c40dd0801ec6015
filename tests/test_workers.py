"""`protolens predict` on several processes, and when any process is started."""

import csv
import io
import operator
import os
import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import finish, planted, write_csv

from protolens_jax import ProtoLensError
from protolens_jax.cli import predicting
from protolens_jax.cli.main import main
from protolens_jax.data.workers import ITEMS_FOR_EACH, Workers, _Worker
from protolens_jax.data.writing import write_delimited

TEXTS = [*planted(200, seed=3)[0], " ", "one\rmore"]


@pytest.fixture
def pools(monkeypatch):
    """The size of each pool that `predict` opens, with two cores and chunks of a few rows."""
    sizes = []
    monkeypatch.setattr("protolens_jax.runtime.threads.core_count", lambda: 2)
    monkeypatch.setattr("protolens_jax.cli.inputs._CHUNK_SIZE", 2000)
    monkeypatch.setattr(predicting, "Workers", lambda tools, count: sizes.append(count) or Workers(tools, count))
    return sizes


def predict(model, folder, rows, *flags):
    model.save(folder / "model")
    data = write_csv(folder / "texts.csv", rows, header=["id", "text"])
    return main(["predict", f"{folder}/model", str(data), f"--out={folder}/out.csv", *flags])


def test_workers_write_what_one_process_writes(alone, pools, tmp_path, monkeypatch):
    written = []
    for most in (8, 1):
        monkeypatch.setattr(predicting, "_MOST_WORKERS", most)
        assert predict(alone, tmp_path, enumerate(TEXTS), "--review", "--reasons=2") == 0
        with (tmp_path / "out.csv").open(newline="") as file:
            written.append(list(csv.DictReader(file)))
    assert pools == [2, 0]
    assert [row["text"] for row in written[0]] == TEXTS
    assert [row["predicted_label"] for row in written[0][:200]] == alone.predict(TEXTS[:200]).tolist()
    for shared, own in zip(*written, strict=True):
        assert (shared["reason_1"], shared["needs_review"]) == (own["reason_1"], own["needs_review"])
        assert float(shared["confidence"] or 0) == pytest.approx(float(own["confidence"] or 0), abs=1e-4)


def test_a_short_table_and_a_transformer_need_no_workers(alone, sped_up, pools, tmp_path):
    assert predict(alone, tmp_path, enumerate(TEXTS[:3])) == predict(sped_up, tmp_path, enumerate(TEXTS)) == 0
    assert pools == [0, 0]


def test_a_worker_that_dies_leaves_an_error_and_the_old_file(alone, pools, tmp_path, monkeypatch, capsys):
    ask = _Worker.ask

    def kill_at_the_end(worker, method, texts):
        if "one\rmore" in texts:
            worker._process.kill()
        return ask(worker, method, texts)

    monkeypatch.setattr(_Worker, "ask", kill_at_the_end)
    (tmp_path / "out.csv").write_text("earlier")
    assert (predict(alone, tmp_path, enumerate(TEXTS)), pools) == (1, [2])
    assert "Error: A worker process ended before its work was done" in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "out.csv", "texts.csv"]


def test_a_fault_in_the_last_row_shows_before_anything_is_written(alone, pools, tmp_path, capsys):
    alone.save(tmp_path / "model")
    data = write_csv(tmp_path / "texts.csv", [*enumerate(TEXTS), [1, "two", "three"]], header=["id", "text"])
    assert (main(["predict", f"{tmp_path}/model", str(data)]), pools) == (1, [2])
    printed = capsys.readouterr()
    assert (printed.out, "has more cells" in printed.err) == ("", True)


def test_results_keep_their_order_and_few_items_are_read_ahead():
    read = []
    questions = (read.append(n) or f"__import__('time').sleep({0.3 * (n == 0)}) or {n}" for n in range(50))
    with Workers(eval, 2) as workers:
        results = workers.map(operator.call, questions)
        assert next(results) == 0
        assert len(read) == 2 * ITEMS_FOR_EACH + 1
        assert list(results) == list(range(1, 50))


@pytest.mark.parametrize("at_the_start", [True, False])
def test_a_death_at_the_start_or_within_an_answer_is_an_error_too(at_the_start):
    worker = _Worker(pickle.dumps(eval))
    if at_the_start:
        worker._process.kill()
    half_an_answer = "[os := __import__('os'), os.write(3, __import__('pickle').dumps(bytes(999))[:500]), os._exit(9)]"
    with pytest.raises(ProtoLensError, match="ended before"):
        worker.ask(operator.call, half_an_answer + " " * 1_000_000)
    worker.stop()


def test_a_worker_passes_an_error_on_and_runs_no_script_of_the_users(tmp_path, monkeypatch, capfd):
    (tmp_path / "pickle.py").write_text("raise SystemExit('a script ran')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [os.path.abspath(folder) for folder in sys.path if folder])
    with Workers(eval, 1) as workers:
        assert list(workers.map(operator.call, ["print('noise', flush=True) or 1"])) == [1]
        with pytest.raises(ZeroDivisionError):
            list(workers.map(operator.call, ["1 / 0"]))
    assert capfd.readouterr() == ("", "noise\n")


def test_a_library_call_starts_no_process_and_a_suggestion_needs_no_jax(alone, tmp_path, python):
    alone.save(tmp_path / "model")
    write_csv(tmp_path / "texts.csv", enumerate(TEXTS[:20]), header=["id", "text"])
    script = f"""
import os, sys
from protolens_jax.cli.main import main
main(["suggest", "{tmp_path}/model", "{tmp_path}/texts.csv", "-n", "2", "--out", "{tmp_path}/next.csv"])
assert not {{"jax", "sklearn", "openpyxl"}} & set(sys.modules)
from protolens_jax import ProtoLensClassifier
ProtoLensClassifier.load("{tmp_path}/model").predict({TEXTS[:20]} * 3000)
try:
    os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    print("no child")
"""
    assert finish(python("-c", script)).endswith("no child\n")


@given(st.lists(st.lists(st.text('a,\t"\r\n '), min_size=1, max_size=3), min_size=1), st.sampled_from(",\t"))
def test_any_cells_read_back_as_they_were_written(rows, separator):
    write_delimited(file := io.StringIO(newline=""), rows[0], [rows[1:]], separator=separator, verbatim=True)
    assert list(csv.reader(io.StringIO(file.getvalue(), newline=""), delimiter=separator)) == rows
