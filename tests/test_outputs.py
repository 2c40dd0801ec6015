"""What the commands write, and what they must leave alone."""

import argparse
import datetime
import errno
import json
import os
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pyarrow.parquet
import pytest
from synthetic import finish, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensError
from protolens_jax.cli.main import main
from protolens_jax.cli.outputs import ModelTarget
from protolens_jax.data.column_types import column_types
from protolens_jax.data.files import write_text

DAY = datetime.datetime(2024, 3, 1, 9, 30)


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture
def data(tmp_path):
    return write_csv(tmp_path / "new.csv", [["a filthy broken sink"]], header=["text"])


def test_predict_keeps_types_and_number_formats(saved, tmp_path):
    book, values = openpyxl.Workbook(), [123, 0.125, DAY, True, "007", "a filthy broken sink"]
    for row in (["id", "share", "day", "flag", "code", "text"], values):
        book.active.append(row)
    book.active["A2"].number_format, book.active["B2"].number_format = "00000", "0.0%"
    book.save(tmp_path / "new.xlsx")
    for ending in ("xlsx", "parquet", "jsonl"):
        assert run("predict", saved, tmp_path / "new.xlsx", "--out", tmp_path / f"out.{ending}") == 0

    def typed(cells):
        return [(type(cell), cell) for cell in cells][:6]

    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert typed(cell.value for cell in cells) == typed(values)
    assert [cell.number_format for cell in cells[:6]] == [cell.number_format for cell in book.active[2]]
    assert typed(pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()[0].values()) == typed(values)
    assert typed(json.loads((tmp_path / "out.jsonl").read_text()).values()) == typed(
        [*values[:2], str(DAY), *values[3:]]
    )


def test_a_column_is_text_where_a_type_would_change_a_value():
    first, last = [1, 1, 2**60, True, None, [1]], [None, 0.5, 0.5, 1, None, []]
    found = column_types([first] * 2000 + [last], 6)
    assert list(map(str, found)) == ["int64", "double", "None", "None", "None", "list<item: int64>"]


def test_only_a_regular_file_is_replaced_and_it_keeps_its_mode(saved, data, tmp_path):
    (private := tmp_path / "private.csv").touch(0o600)
    assert run("predict", saved, data, "--out", private) == 0
    assert stat.S_IMODE(private.stat().st_mode) == 0o600

    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_text)
        assert run("predict", saved, data, "--out", pipe) == 0
    assert (received.result(), pipe.is_fifo()) == (private.read_text(), True)

    (log := tmp_path / "log").write_text("old\n")
    with log.open("a") as file:
        (link := tmp_path / "stdout").symlink_to(f"/dev/fd/{file.fileno()}")
        write_text(link, "new\n")
    assert log.read_text() == "old\nnew\n"


def test_a_models_own_file_is_no_output(saved, data, tmp_path, capsys):
    (tmp_path / "link.jsonl").symlink_to(saved / "weights.safetensors")
    for out in (saved / "model.json", tmp_path / "link.jsonl"):
        assert run("prototypes", saved, "--format=jsonl", "--out", out) == 1
        assert "own files" in capsys.readouterr().err


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_trainings_the_second_is_refused_and_kept(paper, transformer, tmp_path, overwrite):
    first, second = (ModelTarget(argparse.Namespace(out=tmp_path / "m", overwrite=overwrite)) for _ in range(2))
    first.save(paper._model, "")
    with pytest.raises(ProtoLensError, match=r"new model is in .*m-2"):
        second.save(transformer._model, "")
    assert ProtoLensClassifier.load(tmp_path / "m").prototypes() == paper.prototypes()
    assert ProtoLensClassifier.load(tmp_path / "m-2").prototypes() == transformer.prototypes()


def test_a_model_survives_git_and_finder(saved, transformer, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "model")
    for path in folder.glob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (folder / ".DS_Store").touch()
    assert ProtoLensClassifier.load(folder).prototypes() == transformer.prototypes()
    assert run("edit", "name", saved, 0, "Named", "--out", folder, "--overwrite") == 0


def test_a_full_disk_is_named_for_xlsx(saved, data, tmp_path, monkeypatch, capsys):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("xlsxwriter.packager.Packager._create_package", full)
    assert run("predict", saved, data, "--out", tmp_path / "out.xlsx") == 1
    assert "The disk is full" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [data]


@pytest.mark.parametrize("name", ["reviews.cvs", "my reviews.xslx", "./reviews", "new", "folder"])
def test_a_mistyped_file_is_not_explained(saved, data, tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder").mkdir()
    assert run("explain", saved, name) == 1
    assert name in capsys.readouterr().err
    assert run("explain", saved, "--text", name) == run("explain", saved, "booked on hotels.com") == 0


STUCK = """
import hashlib, pathlib, sys
from protolens_jax.cli.shell import run_command
from protolens_jax.data.files import atomically

def command():
    with atomically(pathlib.Path(sys.argv[1])) as draft:
        draft.touch()
        print(flush=True)
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # Many minutes inside one call, as in a compiler.

run_command(command)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_command_inside_a_long_call_and_leaves_nothing(python, tmp_path, number):
    process = python("-c", f"import signal; signal.signal(2, signal.default_int_handler){STUCK}", tmp_path / "out.csv")
    process.stdout.readline()
    process.send_signal(number)
    assert "Interrupted" in finish(process, 128 + number)
    assert not list(tmp_path.iterdir())


def test_what_a_killed_command_left_goes_with_the_next_write(python, tmp_path):
    process = python("-c", STUCK, tmp_path / "out.csv")
    process.stdout.readline()
    write_text(tmp_path / "other.txt", "")
    assert len(list(tmp_path.iterdir())) == 2  # A living command's draft stays.
    process.kill()
    process.wait()
    write_text(tmp_path / "other.txt", "")
    assert [path.name for path in tmp_path.iterdir()] == ["other.txt"]


def test_a_damaged_compiled_entry_is_replaced(python, tmp_path):
    code = (
        "import jax, pathlib, sys; from protolens_jax.cli.shell import run_command\n"
        "work = lambda: (jax.clear_caches(), jax.jit(jax.numpy.sin)(1.0)); run_command(work)\n"
        "[entry] = pathlib.Path(sys.argv[1]).glob('*-cache'); entry.write_bytes(b'x'); run_command(work)\n"
        "assert entry.stat().st_size > 1"
    )
    assert "Error reading" not in finish(python("-c", code, tmp_path, JAX_COMPILATION_CACHE_DIR=str(tmp_path)))
