"""A model as a wheel: what it holds, and what it needs."""

import importlib
import json
import os
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic import FIXTURES, check_reasons, finish, planted

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.main import main

TEXTS = planted(40, seed=1)[0]
ALONE = """
import multiprocessing, json, sys
sys.modules.update(dict.fromkeys(sys.argv[2].split(), None))
model, texts = __import__(sys.argv[1]).load(), ["a filthy broken sink", "a lovely sunny terrace"]
first = [str(model.explain(texts, True)[0]), *model.assess(texts)["needs_review"].tolist()]
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(json.dumps(pool.apply(model.predict, [texts]).tolist()))
"""
NEVER = "protolens_jax jax flax optax scipy sklearn pandas pyarrow transformers onnx safetensors jinja2 tqdm"


@pytest.fixture(scope="module")
def packaged(alone, sped_up, stars, tmp_path_factory):
    """The models by name, and a folder in which all their wheels are unpacked."""
    folder, several = (
        tmp_path_factory.mktemp("wheels"),
        ProtoLensClassifier.load(FIXTURES / "format-3" / "several-student"),
    )
    models = {"tiny": alone, "both": sped_up, "rates": stars, "several": several}
    for name, model in models.items():
        model.save(folder / name)
        assert main(["package", str(folder / name), "--name", name, "--out", str(folder / "dist")]) == 0
        zipfile.ZipFile(folder / "dist" / f"{name}-1.0-py3-none-any.whl").extractall(folder / "site")
    return models, folder


def test_several_wheels_in_one_process_answer_as_the_library_does(packaged, monkeypatch):
    monkeypatch.syspath_prepend(packaged[1] / "site")
    for name, model in packaged[0].items():
        shipped = pickle.loads(pickle.dumps(importlib.import_module(name).load()))
        with ThreadPoolExecutor(4) as pool:
            assert [list(found) for found in pool.map(shipped.predict, [TEXTS] * 4)] == [list(model.predict(TEXTS))] * 4
        pd.testing.assert_frame_equal(pd.DataFrame(shipped.assess(TEXTS)), model.assess(TEXTS))
        if name != "rates":
            assert_allclose(shipped.predict_proba(TEXTS), model.predict_proba(TEXTS), atol=1e-5)
        check_reasons(pickle.loads(pickle.dumps(shipped.explain(TEXTS)[0])))


@pytest.mark.parametrize(("name", "absent"), [("tiny", f"{NEVER} onnxruntime tokenizers"), ("both", NEVER)])
def test_it_runs_without_the_heavy_packages_survives_a_fork_and_writes_nothing(
    packaged, python, name, absent, tmp_path
):
    home = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME", "PROTOLENS_CACHE"], str(tmp_path))
    output = finish(python("-c", ALONE, name, absent, PYTHONPATH=str(packaged[1] / "site"), **home))
    assert (json.loads(output.splitlines()[-1]), list(tmp_path.iterdir())) == (["bad", "good"], [])
    needs = importlib.metadata.PathDistribution(packaged[1] / "site" / f"{name}-1.0.dist-info").requires
    assert any("onnxruntime" in need for need in needs) == (name == "both")


def test_packaging_twice_gives_the_same_bytes(packaged, tmp_path):
    assert main(["package", str(packaged[1] / "tiny"), "--name=tiny", f"--out={tmp_path}"]) == 0
    (again,) = tmp_path.iterdir()
    assert again.read_bytes() == (packaged[1] / "dist" / again.name).read_bytes()


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        ("nearest", "My-Model", "such as review_model"),
        ("nearest", "json", "belongs to Python"),
        ("nearest", "numpy", "belongs to Python"),
        ("nearest", "tiny", "there already"),
        ("rms", "fine", "needs JAX"),
        ("own-parts", "fine", "needs JAX"),
        ("first-rules", "fine", "a wheel does not hold"),
    ],
)
def test_what_cannot_be_packaged_gets_one_message(packaged, model, name, message, capsys):
    before = {path: path.read_bytes() for path in (packaged[1] / "dist").iterdir()}
    assert (
        main(["package", str(FIXTURES / "format-3" / model), "--name", name, "--out", str(packaged[1] / "dist")]) == 1
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in (packaged[1] / "dist").iterdir()} == before


def test_dask_loses_and_repeats_no_row_when_a_worker_is_killed(packaged, python, tmp_path):
    (tmp_path / "in").mkdir()
    for part in range(6):
        pd.DataFrame({"id": range(40 * part, 40 * part + 40), "text": TEXTS}).to_parquet(
            tmp_path / "in" / f"{part}.parquet"
        )
    (tmp_path / "dying.py").write_text(
        "import os, pathlib, tiny\n"
        "class Dying:\n"
        "    def explain(self, texts):\n"
        f"        if not (flag := pathlib.Path({str(tmp_path / 'died')!r})).exists():\n"
        "            flag.touch(); os.kill(os.getpid(), 9)\n"
        "        return tiny.load().explain(texts)\n"
        "load = Dying\n"
    )
    path = os.pathsep.join([str(packaged[1] / "site"), str(tmp_path)])
    assert "240 rows" in finish(
        python("examples/score_with_dask.py", "dying", tmp_path / "in", tmp_path / "out", PYTHONPATH=path)
    )
    scored = pd.read_parquet(tmp_path / "out")
    assert ((tmp_path / "died").exists(), len(list((tmp_path / "out").iterdir()))) == (True, 6)
    assert (scored.id.tolist(), scored.predicted.tolist()) == (
        list(range(240)),
        packaged[0]["tiny"].predict(TEXTS).tolist() * 6,
    )
