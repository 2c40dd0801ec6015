"""train.py and eval.py: a work folder from start to end, and every way of coming back to it."""

import json
import shutil
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic import FIXTURES, ROOT, TINY_BERT, finish, planted, settings, write_csv

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.scripts import eval_main, read_preset, train_main
from protolens_jax.config import SETTINGS, Config, stored_config
from protolens_jax.data.splits import Examples
from protolens_jax.metrics import measure
from protolens_jax.training.checkpoints import Checkpoints
from protolens_jax.training.fit import fit_labelled
from protolens_jax.training.sizing import sized
from protolens_jax.training.workdir import WorkdirMonitor

TEXTS = planted(30, seed=5)[0]
# Runs train.py, which sends itself a signal on entering a function for the nth time.
SABOTEUR = """
import os, pkgutil, sys
from protolens_jax.cli.scripts import train_main
owner, name, calls, number = pkgutil.resolve_name(sys.argv[1]), sys.argv[2], [], int(sys.argv[4])
real = getattr(owner, name)
def wrapped(*args, **options):
    calls.append(1)
    if len(calls) == int(sys.argv[3]):
        os.kill(os.getpid(), number)
    return real(*args, **options)
setattr(owner, name, wrapped)
sys.exit(train_main(sys.argv[5:]))
"""


def chances(workdir):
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
    assert metrics["best_epoch"] == 1 + np.flatnonzero(briers < briers.min() + 0.15 / 23**0.5)[-1]
    assert "<svg" in (finished / "report.html").read_text()
    assert b"train/texts_per_second" in next((finished / "tensorboard").glob("events.*")).read_bytes()
    assert list((finished / "tensorboard").rglob("*.xplane.pb"))
    for extra in ([], [f"--data={data_folder / 'test.csv'}"]):
        assert eval_main([f"--workdir={finished}", "--json", *extra]) == 0
        assert json.loads(capsys.readouterr().out)["confusion_matrix"] == metrics["test"]["confusion_matrix"]


@pytest.mark.parametrize(
    ("score", "briers", "best"),
    [("nearest", [0.3, 0.1, 0.11], 3), ("nearest", [0.3, 0.1, 0.2], 2), ("matches", [0.3, 0.1, 0.11], 2)],
)
def test_which_epoch_is_kept(score, briers, best, monkeypatch):
    each = iter(briers)
    monkeypatch.setattr("protolens_jax.training.loop.brier", lambda *_: next(each))
    config = Config().updated(settings("transformer"), {"model.score": score, "train.epochs": 3})
    assert fit_labelled(config, *planted(230), verbose=False).progress.best_epoch == best


def test_faithfulness_is_measured_on_the_runs_own_test_split(finished, data_folder, tmp_path, capsys):
    assert eval_main([f"--workdir={finished}", "--json", "--faithfulness"]) == 0
    assert json.loads(capsys.readouterr().out)["faithfulness"]["texts"] == 41
    moved, other = shutil.copytree(finished, tmp_path / "run"), shutil.copytree(data_folder, tmp_path / "data")
    write_csv(other / "test.csv", zip(*planted(41, seed=2), strict=True))
    (moved / "config.json").write_text((finished / "config.json").read_text().replace(str(data_folder), str(other)))
    assert eval_main([f"--workdir={moved}", "--faithfulness"]) == 1
    assert "has changed" in capsys.readouterr().err


def test_metrics_by_hand():
    scores = measure(np.log([[9, 1], [2, 8], [4, 6], [1, 9]]), np.array([0, 0, 1, 1]), np.array(["a", "b"]))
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
        ({"preset": "hotel.py:papre"}, "no variant"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(flags, tmp_path, capsys, changes, message):
    assert train_main(flags(tmp_path / "run", **changes)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("preset", sorted((ROOT / "configs").glob("*.py")), ids=lambda path: path.stem)
def test_every_preset_takes_both_variants_and_the_light_flag(preset):
    assert Config().updated(*read_preset(f"{preset}:paper")[1]).model.means == "mlp"
    assert Config().updated(*read_preset(str(preset))[1], {"encoder.kind": "light"}).windows.stride == 1


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text()
    assert [name for name, field in SETTINGS.items() if f"| `{name}` | `{field.default!r}` |" not in page] == []


@pytest.mark.parametrize(
    ("preset", "changes", "epochs"),
    [
        ("hotel.py", {}, 5),
        ("imdb.py", {"train.transformer_epochs": 3}, 3),
        ("imdb.py", {"train.epochs": 7}, 7),
        ("imdb.py", {"encoder.kind": "light"}, 10),
        ("imdb.py:paper", {}, 25),
    ],
)
def test_epochs_follow_the_encoder_unless_given(preset, changes, epochs):
    config = Config().updated(*read_preset(str(ROOT / "configs" / preset))[1], changes)
    assert sized(config, Examples(TEXTS, np.arange(30) % 2)).train.epochs == epochs


@pytest.mark.parametrize("preset", sorted((ROOT / "configs").glob("*.py")), ids=lambda path: path.stem)
def test_a_preset_names_data_only(preset):
    assert all(name.startswith("data.") for name in read_preset(str(preset))[1][0])


@pytest.mark.parametrize(
    ("words", "changes", "length"),
    [(2, {}, 5), (8, {}, 8), (90, {}, 12), (8, {"windows.length": 3}, 3), (8, {"windows.stride": 9}, 12)],
)
def test_the_window_follows_the_texts(words, changes, length):
    rows = Examples(["road " * words] * 4, np.arange(4) % 2)
    assert sized(Config().updated(changes), rows).windows.length == length


def test_the_paper_variant_learns(flags, tmp_path, capsys):
    assert train_main(flags(tmp_path, preset="hotel.py:paper")) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["test"]["accuracy"] > 0.8
    assert "A test text, explained" in capsys.readouterr().out


def test_killed_again_and_again_it_ends_as_if_unbroken(finished, flags, python, tmp_path):
    arguments = flags(tmp_path / "run", train__checkpoint_every=5, encoder__cache_dir=tmp_path / "cache")
    moments = [
        ("os", "fsync", 3),  # between the cache's vectors and its keys
        ("protolens_jax.training.loop", "_step_in_place", 19),
        ("protolens_jax.explain.review", "report", 1),
    ]
    for moment in moments:
        finish(python("-c", SABOTEUR, *moment, signal.SIGKILL.value, *arguments), -signal.SIGKILL)
        assert not (tmp_path / "run" / "metrics.json").exists()
    assert train_main(arguments) == 0
    assert_allclose(chances(tmp_path / "run"), chances(finished), atol=1e-6)


def test_sigterm_saves_and_other_devices_go_on(finished, flags, python, tmp_path):
    stopped = python(
        "-c", SABOTEUR, "protolens_jax.training.loop", "_step_in_place", 17, signal.SIGTERM.value, *flags(tmp_path)
    )
    assert "Stopped at step 20" in finish(stopped, 143)
    finish(python("train.py", *flags(tmp_path), JAX_NUM_CPU_DEVICES="3", JAX_PLATFORMS="cpu"))
    assert_allclose(chances(tmp_path), chances(finished), atol=1e-3)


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
    assert_allclose(chances(tmp_path), chances(finished), atol=1e-6)


def test_a_format_1_work_folder_still_resumes(flags, tmp_path):
    workdir = shutil.copytree(FIXTURES / "format-1" / "workdir", tmp_path / "run")
    stored = json.loads((workdir / "config.json").read_text())
    settings = stored_config({part: stored[part] for part in vars(Config())}).flat()
    newer = ("windows.tight", "encoder.lexicon", "model.extra_cutoff", "train.transformer_epochs")
    left_at_their_defaults = ("model.score", "train.learning_rate", "windows.rules", "loss.drift")
    for name in ("data.path", "encoder.name", *newer, *left_at_their_defaults):
        del settings[name]
    stored["encoder"]["name"] = TINY_BERT  # An absolute path, which differs between machines.
    (workdir / "config.json").write_text(json.dumps(stored))
    command = flags(workdir, preset="yelp.py", **settings)
    assert train_main([*command, "--config.windows.tight=true"]) != 0
    assert train_main(command) == 0
    metrics = json.loads((workdir / "metrics.json").read_text())
    assert metrics["history"][0] == json.loads((FIXTURES / "format-1" / "first-epoch.json").read_text())
    assert metrics["test"]["accuracy"] >= 0.95


def test_a_format_2_work_folder_still_resumes(flags, tmp_path):
    workdir = shutil.copytree(FIXTURES / "format-3" / "workdir", tmp_path / "run")
    stored = json.loads((workdir / "config.json").read_text())
    stored["encoder"]["name"] = TINY_BERT
    (workdir / "config.json").write_text(json.dumps(stored))
    assert train_main(flags(workdir)) == 0
    metrics = json.loads((workdir / "metrics.json").read_text())
    assert metrics["history"][0] == json.loads((FIXTURES / "format-3" / "first-epoch.json").read_text())
    assert metrics["test"]["accuracy"] >= 0.95
