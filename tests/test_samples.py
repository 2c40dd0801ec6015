"""A preset that would take over an hour on a CPU takes a sample."""

import json
import re
import shutil

import pytest
from synthetic import FIXTURES, TINY_BERT, planted, write_csv

from protolens_jax.cli.train_script import train_main
from protolens_jax.runs import sample
from protolens_jax.runs.opening import open_work_folder


class BegunError(Exception):
    pass


@pytest.fixture
def begin(flags, tmp_path, monkeypatch):
    """Run train.py on 1,500 rows, on a machine so slow that they take over an hour. Gives the rows that it fits."""
    (data := tmp_path / "data").mkdir()
    write_csv(data / "train.csv", zip(*planted(1500), strict=True))
    write_csv(data / "test.csv", zip(*planted(400, seed=1), strict=True))
    monkeypatch.setattr(sample, "allowed_cores", lambda: 1)
    monkeypatch.setattr(sample, "FLOPS_OF_A_CORE_HOUR", 1e11)

    def fit(recipe, setup, *_):
        raise BegunError(len(setup.train) + len(setup.validation))

    monkeypatch.setattr("protolens_jax.runs.workdir.train_model", fit)
    monkeypatch.setattr("protolens_jax.legacy.runs.finish_from_best_checkpoint", fit)

    def rows(*more, workdir="run", **changes):
        try:
            train_main([*flags(tmp_path / workdir, preset="yelp.py", data__path=data, **changes), *more])
        except BegunError as begun:
            return begun.args[0]

    return rows


def test_the_sample_is_stated_with_the_flags_for_all_of_it(begin, tmp_path, capsys):
    assert begin() == 500
    said = capsys.readouterr().err
    assert "sample of 500 training rows and 125 test rows" in said
    assert len(open_work_folder(tmp_path / "run").test_rows()) == 125
    assert begin(*re.search("For all of it, add: (.*)", said)[1].split()) == 1500
    assert "sample" not in capsys.readouterr().err


def test_a_begun_run_keeps_its_rows_on_any_machine(begin, monkeypatch, capsys):
    assert (begin(), begin(workdir="whole", data__max_train=0)) == (500, 1500)
    assert begin(workdir="whole") == 1500
    monkeypatch.setattr(sample, "on_cpu", lambda: False)
    assert (begin(), begin(workdir="accelerated")) == (500, 1500)
    capsys.readouterr()
    assert begin(data__max_train=0) is None
    assert "data.max_train was 500 and is now 0" in capsys.readouterr().err


def test_no_sample_is_taken_of_a_quick_run_or_of_a_users_own_data(begin, monkeypatch):
    assert begin(workdir="own", data__name="table") == 1500
    assert begin(workdir="asked", data__max_train=700) == 700
    monkeypatch.setattr(sample, "FLOPS_OF_A_CORE_HOUR", 1e13)
    assert begin() == 1500


@pytest.mark.parametrize(("version", "rows"), [(2, 1500), (3, 500)])
def test_a_stored_work_folder_goes_on_with_its_own_rows(begin, tmp_path, version, rows):
    record = shutil.copytree(FIXTURES / "work-folders" / f"format-{version}", tmp_path / "run") / "config.json"
    stored = json.loads(record.read_text())
    stored["encoder"]["name"] = TINY_BERT  # An absolute path, which differs between machines.
    record.write_text(json.dumps(stored))
    assert (stored["format"], begin()) == (version, rows)
