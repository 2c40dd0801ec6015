"""train.py and eval.py: a work folder from start to end, and every way of coming back to it."""

import itertools
import json
import os
import pkgutil
import runpy
import shutil
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic import FIXTURES, ROOT, TINY_BERT, finish, planted, settings, write_csv

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.eval_script import eval_main
from protolens_jax.cli.train_script import train_main
from protolens_jax.evaluate.metrics import measure
from protolens_jax.recipes.choosing import configure
from protolens_jax.runs.checkpoints import Checkpoints
from protolens_jax.runs.monitor import WorkdirMonitor
from protolens_jax.runtime.targets import ONE_LABEL
from protolens_jax.training.labelled import fit_labelled

TEXTS = planted(30, seed=5)[0]
SHARED = [*settings("light"), "align.clusters"]


def train_until(owner_name, name, nth, number, arguments):
    """Run train.py, and send the process a signal on entering a function for the nth time."""
    owner = pkgutil.resolve_name(owner_name)
    real = getattr(owner, name)
    calls = itertools.count(1)

    def wrapped(*args, **options):
        if next(calls) == nth:
            os.kill(os.getpid(), number)
        return real(*args, **options)

    setattr(owner, name, wrapped)
    return train_main(arguments)


def probabilities(workdir):
    return ProtoLensClassifier.load(workdir / "model").predict_proba(TEXTS)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture(scope="module")
def finished(flags, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run") / "run"
    assert train_main(flags(workdir, train__profile=True)) == 0
    return workdir


def test_a_run_leaves_its_results(finished, data_folder, capsys):
    metrics = json.loads((finished / "metrics.json").read_text())
    assert (metrics["validation"]["rows"], metrics["test"]["rows"], len(metrics["history"])) == (23, 41, 4)
    assert metrics["test"]["accuracy"] >= 0.95
    briers = np.array([epoch["validation_brier"] for epoch in metrics["history"]])
    assert metrics["best_epoch"] == 1 + briers.argmin()
    assert "<svg" in (finished / "report.html").read_text()
    assert b"train/texts_per_second" in next((finished / "tensorboard").glob("events.*")).read_bytes()
    assert list((finished / "tensorboard").rglob("*.xplane.pb"))
    for extra in ([], [f"--data={data_folder / 'test.csv'}"]):
        assert eval_main([f"--workdir={finished}", "--json", *extra]) == 0
        assert json.loads(capsys.readouterr().out)["confusion_matrix"] == metrics["test"]["confusion_matrix"]


@pytest.mark.parametrize(
    ("score", "briers", "best"),
    [("nearest", [0.3, 0.11, 0.1], 3), ("nearest", [0.3, 0.1, 0.11], 2), ("rms", [0.3, 0.1, 0.11], 2)],
)
def test_which_epoch_is_kept(score, briers, best, monkeypatch):
    each = iter(briers)
    monkeypatch.setattr("protolens_jax.runtime.targets.OneLabel.brier", lambda *_: next(each, 0.0))
    recipe, config = configure(None, settings("transformer"), {"model.score": score, "train.epochs": 3})
    assert fit_labelled(recipe, config, *planted(230), verbose=False).progress.best_epoch == best


def test_faithfulness_is_measured_on_the_runs_own_test_split(finished, data_folder, tmp_path, capsys):
    assert eval_main([f"--workdir={finished}", "--json", "--faithfulness"]) == 0
    assert json.loads(capsys.readouterr().out)["faithfulness"]["texts"] == 41
    moved, other = shutil.copytree(finished, tmp_path / "run"), shutil.copytree(data_folder, tmp_path / "data")
    write_csv(other / "test.csv", zip(*planted(41, seed=2), strict=True))
    (moved / "config.json").write_text((finished / "config.json").read_text().replace(str(data_folder), str(other)))
    assert eval_main([f"--workdir={moved}", "--faithfulness"]) == 1
    assert "has changed" in capsys.readouterr().err


def test_metrics_by_hand():
    scores = measure(ONE_LABEL, np.log([[9, 1], [2, 8], [4, 6], [1, 9]]), np.array([0, 0, 1, 1]), np.array(["a", "b"]))
    assert (scores["accuracy"], scores["auc"], scores["confusion_matrix"]) == (0.75, 0.75, [[1, 1], [0, 2]])
    assert scores["macro_f1"] == pytest.approx((2 / 3 + 4 / 5) / 2)


def test_a_finished_run_is_never_overwritten(finished, flags, data_folder, tmp_path, capsys):
    before = snapshot(finished)
    assert train_main(flags(finished)) == 0
    assert train_main(flags(finished, train__epochs=5)) == 1
    assert "train.epochs was 4 and is now 5" in capsys.readouterr().err
    other = shutil.copytree(data_folder, tmp_path / "other")
    write_csv(other / "train.csv", zip(*planted(230, seed=9), strict=True))
    assert train_main(flags(finished, data__path=other)) == 1
    assert "different data" in capsys.readouterr().err
    assert train_main(flags(other)) == 1
    assert snapshot(finished) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train__epoch": 3}, "Did you mean train.epochs?"),
        ({"train__epochs": "many"}, "a whole number"),
        ({"train__batch_size": 0}, "from 1 to"),
        ({"train__learning_rate": "nan"}, "at least"),
        ({"windows__stride": 9}, "must not exceed"),
        ({"encoder__kind": "heavy"}, "transformer, light"),
        ({"encoder__name": "/no/such/folder"}, "not a folder"),
        ({"data__path": "/no/such/folder"}, "not a folder"),
        ({"data__path": ROOT / "docs"}, "one train table"),
        ({"preset": "nothing.py"}, "no config file"),
        ({"preset": "hotel.py:papre"}, "must be 'default' or 'paper' or 'large'"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(flags, tmp_path, capsys, changes, message):
    assert train_main(flags(tmp_path / "run", **changes)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


def test_the_paper_variant_learns(flags, tmp_path, capsys):
    assert train_main(flags(tmp_path, preset="hotel.py:paper")) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["test"]["accuracy"] > 0.8
    assert "A test text, explained" in capsys.readouterr().out


def test_killed_again_and_again_it_ends_as_if_unbroken(finished, flags, forked, tmp_path):
    arguments = flags(tmp_path / "run", train__checkpoint_every=5, encoder__cache_dir=tmp_path / "cache")
    moments = [
        ("os", "fsync", 4),  # between the cache's vectors and its keys
        ("protolens_jax.training.loop", "_step_in_place", 19),
        ("protolens_jax.evaluate.reporting", "report", 1),
    ]
    for moment in moments:
        finish(forked(train_until, *moment, signal.SIGKILL, arguments), -signal.SIGKILL)
        assert not (tmp_path / "run" / "metrics.json").exists()
    assert train_main(arguments) == 0
    assert_allclose(probabilities(tmp_path / "run"), probabilities(finished), atol=1e-6)


def test_sigterm_saves_and_other_devices_go_on(finished, flags, forked, tmp_path):
    stopped = forked(train_until, "protolens_jax.training.loop", "_step_in_place", 17, signal.SIGTERM, flags(tmp_path))
    assert "Stopped at step 20" in finish(stopped, 143)
    assert "on 3 cpu device(s)" in finish(forked(train_main, flags(tmp_path), devices=3))
    assert_allclose(probabilities(tmp_path), probabilities(finished), atol=1e-3)


def test_the_scripts_in_the_root_run_their_commands(capsys, monkeypatch):
    for script, flag in (("train.py", "--config"), ("eval.py", "--faithfulness")):
        monkeypatch.setattr("sys.argv", [script, "--help"])
        with pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(ROOT / script), run_name="__main__")
        assert flag in capsys.readouterr().out


# After a failed write, Orbax's worker threads still report to an event loop that has closed.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_failed_write_keeps_the_last_checkpoint(finished, flags, tmp_path, monkeypatch, capsys, caplog):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_up(monitor, step, record):
        if record["epoch"] == 3:  # As on a disk with little room left, large writes now fail part way.
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))

    monkeypatch.setattr(WorkdirMonitor, "epoch_done", fill_up)
    try:
        assert train_main(flags(tmp_path)) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        monkeypatch.undo()
    assert "Could not write a checkpoint" in capsys.readouterr().err
    assert "Traceback" not in caplog.text
    assert Checkpoints(tmp_path / "checkpoints").restore().epoch == 2
    assert train_main(flags(tmp_path)) == 0
    assert_allclose(probabilities(tmp_path), probabilities(finished), atol=1e-6)


def test_the_reported_scores_are_those_of_the_saved_model(flags, data_folder, tmp_path, capsys):
    """In int8, the model reads a close call again, and training's embeddings are rounded."""
    assert train_main(flags(tmp_path, encoder__dtype="int8")) == 0
    capsys.readouterr()
    assert eval_main([f"--workdir={tmp_path}", f"--data={data_folder / 'test.csv'}", "--json"]) == 0
    scored, reported = json.loads(capsys.readouterr().out), json.loads((tmp_path / "metrics.json").read_text())
    assert scored["confusion_matrix"] == reported["test"]["confusion_matrix"]
    assert scored["mean_confidence"] == pytest.approx(reported["test"]["mean_confidence"], abs=1e-7)
    assert ProtoLensClassifier.load(tmp_path / "model").validation_ == reported["validation"]


def test_the_metrics_hold_times_and_measures_of_the_explanations(finished):
    metrics = json.loads((finished / "metrics.json").read_text())
    seconds, explained = metrics["seconds"], metrics["explanations"]
    assert seconds.pop("total") == pytest.approx(sum(seconds.values()), abs=0.1)
    assert list(seconds) == ["loading", "encoding", "starting", "epochs", "finishing", "testing", "explaining"]
    assert (explained["texts"], metrics["resumed_at_step"]) == (41, 0)
    assert explained["sum_error"] < 1e-4
    assert explained["methods"]["protolens"]["same_label"] > 0.9


def test_several_runs_are_compared_in_one_table(finished, flags, data_folder, tmp_path, capsys):
    other = tmp_path / "own"
    extensions = f"--extensions={ROOT / 'examples' / 'own_head.py'}"
    assert train_main([*flags(other, train__epochs=2), extensions]) == 0
    assert train_main(flags(other, train__epochs=2)) == 1
    assert "extensions" in capsys.readouterr().err
    both = [f"--workdir={finished}", f"--workdir={other}"]
    assert eval_main(both) == 0
    header, first, second = capsys.readouterr().out.splitlines()
    assert {"accuracy", "comprehensiveness", "minutes"} < set(header.split())
    assert first.startswith(str(finished))
    assert second.endswith("train.epochs=2 head=StrongestMatch")
    scoring = [*both, "--json", "--faithfulness", f"--data={data_folder / 'train.csv'}"]
    assert eval_main(scoring) == 1
    assert "--extensions FILE" in capsys.readouterr().err
    assert eval_main([*scoring, extensions]) == 0
    found = [(run["rows"], run["explanations"]["texts"]) for run in json.loads(capsys.readouterr().out)]
    assert found == [(0, 200), (23, 200)]  # The first has learned its held-out rows too.
    assert eval_main([*both, f"--workdir={tmp_path}"]) == 1


@pytest.mark.parametrize(
    ("stored", "preset", "retired"),
    [
        ("format-1/workdir", "hotel.py", True),
        ("format-3/workdir", "hotel.py", True),  # This one has format 2.
        ("work-folders/format-3-stopped", "hotel.py", True),
        ("work-folders/format-3-paper-stopped", "hotel.py:paper", False),
        ("work-folders/format-3-light-stopped", "hotel.py", True),
        ("work-folders/format-4-stopped", "hotel.py", True),
        ("work-folders/format-5-stopped", "hotel.py", False),
        ("work-folders/format-6-stopped", "hotel.py", False),
    ],
)
def test_a_stopped_run_of_an_earlier_release_gives_a_model(stored, preset, retired, data_folder, tmp_path, capsys):
    workdir = shutil.copytree(FIXTURES / stored, tmp_path / "run")
    record = json.loads((workdir / "config.json").read_text())
    record["encoder"]["name"] = TINY_BERT  # An absolute path, which differs between machines.
    (workdir / "config.json").write_text(json.dumps(record))
    command = [f"--config={ROOT / 'configs' / preset}", f"--workdir={workdir}", f"--config.data.path={data_folder}"]
    named = SHARED if record["format"] < 4 else settings("transformer")
    command += [f"--config.{name}={record[name.split('.')[0]][name.split('.')[1]]}" for name in named]
    assert train_main([*command, "--config.train.epochs=9"]) == 1
    assert "train.epochs was 4" in capsys.readouterr().err
    assert train_main(command + ["--config.encoder.word_dropout=0.1"] * (record["format"] < 4)) == 0
    assert ("no longer trained" in capsys.readouterr().err) == retired
    metrics, first = json.loads((workdir / "metrics.json").read_text()), FIXTURES / f"{stored}.first-epoch.json"
    assert metrics["history"][0] == json.loads(
        (first if first.exists() else first.with_name("first-epoch.json")).read_text()
    )
    assert (len(metrics["history"]), metrics["resumed_at_step"]) == (1 if retired else 4, 13)
    assert metrics["test"]["accuracy"] > 0.8
    assert ProtoLensClassifier.load(workdir / "model").score(*planted(41, seed=1)) == metrics["test"]["accuracy"]
