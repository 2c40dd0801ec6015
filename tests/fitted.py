"""Fixtures: small fitted models that all the tests share, and the data and flags for a run of train.py."""

import pickle

import filelock
import pytest
from synthetic import ROOT, planted, rated, settings, write_csv

from protolens_jax import ProtoLensClassifier, ProtoLensRegressor, ProtoLensWarning


@pytest.fixture(scope="session")
def once(common):
    """Make a model, unless another worker has."""

    def get(name, make):
        with filelock.FileLock(common / f"{name}.lock"):
            if not (path := common / f"{name}.pickle").exists():
                path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    return get


@pytest.fixture(scope="session")
def paper(once):
    return once("paper", lambda: ProtoLensClassifier(settings=settings("paper")).fit(*planted(240)))


@pytest.fixture(scope="session")
def transformer(once):
    return once("transformer", lambda: ProtoLensClassifier(settings=settings("transformer")).fit(*planted(240)))


@pytest.fixture(scope="session")
def sped_up(once, transformer):
    def make():
        with pytest.warns(ProtoLensWarning, match="too few to keep to max_loss"):
            return transformer.speed_up(planted(240)[0], y=planted(240)[1])

    return once("sped_up", make)


@pytest.fixture(scope="session")
def alone(once, transformer):
    return once("alone", lambda: transformer.speed_up(planted(240)[0], None))


@pytest.fixture(scope="session")
def stars(once):
    return once("stars", lambda: ProtoLensRegressor(settings=settings("transformer")).fit(*rated(240)))


@pytest.fixture(params=["paper", "transformer"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def saved(transformer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    transformer.save(folder)
    return folder


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_csv(folder / "train.csv", zip(*planted(230), strict=True))
    write_csv(folder / "test.csv", zip(*planted(41, seed=1), strict=True))
    return folder


@pytest.fixture(scope="session")
def flags(data_folder):
    """The arguments of a small run of train.py."""

    def make(workdir, kind="transformer", preset="hotel.py", **changes):
        chosen = (
            settings(kind) | {"data.path": data_folder} | {name.replace("__", "."): x for name, x in changes.items()}
        )
        return [
            f"--config={ROOT / 'configs' / preset}",
            f"--workdir={workdir}",
            *(f"--config.{k}={v}" for k, v in chosen.items()),
        ]

    return make
