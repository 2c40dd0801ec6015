"""A model as a wheel: what it holds, and what it needs."""

import dataclasses
import importlib
import json
import math
import os
import pickle
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic import FIXTURES, ROOT, check_reasons, finish, planted

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.main import main
from protolens_jax.config.settings import ENGLISH, MULTILINGUAL
from protolens_jax.runtime import threads
from protolens_jax.storage.wheel import write_wheel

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
    models["earliest"] = ProtoLensClassifier.load(FIXTURES / "format-3" / "first-rules")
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
    site = str(packaged[1] / "site")
    output = finish(python("-c", ALONE, name, absent, PYTHONPATH=site, TOKENIZERS_PARALLELISM="true", **home))
    assert (json.loads(output.splitlines()[-1]), list(tmp_path.iterdir())) == (["bad", "good"], [])
    needs = importlib.metadata.PathDistribution(packaged[1] / "site" / f"{name}-1.0.dist-info").requires
    assert any("onnxruntime" in need for need in needs) == (name == "both")


def test_a_wheel_carries_its_licences(packaged):
    licences = packaged[1] / "site" / "both-1.0.dist-info" / "licenses"
    assert (licences / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert "the encoder bert" in (licences / "NOTICE").read_text()


@pytest.mark.parametrize(
    ("encoder", "needed"), [(MULTILINGUAL, True), (f"{MULTILINGUAL}@main", True), (ENGLISH, False)]
)
def test_a_wheel_has_the_apache_licence_if_its_encoder_does(encoder, needed, transformer, tmp_path):
    model = dataclasses.replace(transformer._model, settings=transformer._model.settings | {"encoder.name": encoder})
    write_wheel(model, path := tmp_path / "m-1.0-py3-none-any.whl")
    with zipfile.ZipFile(path) as wheel:
        files = re.findall("License-File: (.*)", wheel.read("m-1.0.dist-info/METADATA").decode())
        licences = b"".join(wheel.read(f"m-1.0.dist-info/licenses/{file}") for file in files)
    assert (b"TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION" in licences) == needed


@pytest.mark.parametrize("name", ["test", "pandas", "tqdm", "packaging", "sklearn", "protolens_jax"])
def test_a_wheel_cannot_take_the_name_of_another_package(name, saved, tmp_path, capsys):
    assert main(["package", str(saved), "--name", name, "--out", str(tmp_path)]) == 1
    assert "Take another" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 1.5),
        ({"cpu.max": "max 100000\n"}, math.inf),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 0.5),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, math.inf),
        ({}, math.inf),
        ({"cpu.max": ""}, math.inf),
        ({"own": "0::/job/step\n", "job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        ({"own": "0::/job\n", "cpu.max": "300000 100000", "job/cpu.max": "", "other/cpu.max": "1 100000"}, 3),
        ({"own": "4:cpu,cpuacct:/job/step\n", "cpu/job/cpu.cfs_quota_us": "5", "cpu/job/cpu.cfs_period_us": "2"}, 2.5),
    ],
)
def test_a_containers_quota_is_read(files, cores, tmp_path, monkeypatch):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert threads.cpu_quota(tmp_path, membership=tmp_path / "own") == cores
    monkeypatch.setattr(threads, "cpu_quota", lambda: 0.5)
    assert threads.core_count() == 1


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
        pd.DataFrame({"id": range(40 * part, 40 * part + 40), "text": ["", *TEXTS[1:]], "reason": "ours"}).to_parquet(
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
    assert (scored.id.tolist(), set(scored.reason), "model_reason" in scored) == (list(range(240)), {"ours"}, True)
    assert scored.predicted.fillna("").tolist() == ["", *packaged[0]["tiny"].predict(TEXTS[1:])] * 6
