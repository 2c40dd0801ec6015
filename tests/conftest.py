import functools
import gc
import os
import pickle
import shutil
import subprocess
import sys

import filelock
import flax.linen
import jax
import pytest
from compiled import use_small_batches
from forking import Forked
from hypothesis import settings as hypothesis_settings
from selenium import webdriver
from synthetic import ROOT, planted, rated, settings, write_csv
from threadpoolctl import threadpool_limits

from protolens_jax import ProtoLensClassifier, ProtoLensRegressor, ProtoLensWarning
from protolens_jax.training import class_mlp

if jax.__version_info__ < (0, 11):  # Its older emitters compile three times as fast. Later versions lack the flag.
    quicker = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {quicker}".strip()

# The workers fill the cores, so XLA needs no threads. It frees and takes memory so often that keeping some is faster.
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_multi_thread_eigen=false".strip()
os.environ |= {"MALLOC_TOP_PAD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}

gc.set_threshold(200_000)  # As the commands do.
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
hypothesis_settings.load_profile("seeded")

SLOWEST_FIRST = ("test_train_script.py", "test_devices.py", "test_estimator.py", "test_pretraining.py")


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that no worker is left to finish one alone."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FIRST)


def pytest_sessionfinish():
    """Spare the process several collections of all that JAX has traced, just before it ends."""
    gc.freeze()


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """A folder that all of pytest's workers share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base


@pytest.fixture(scope="session")
def once(common):
    """Make a model, unless another worker has."""

    def get(name, make):
        with filelock.FileLock(common / f"{name}.lock"):
            if not (path := common / f"{name}.pickle").exists():
                path.write_bytes(pickle.dumps(make()))
        return pickle.loads(path.read_bytes())

    return get


@pytest.fixture(scope="session", autouse=True)
def _private_cache(common):
    """Keep away from the user's cache, and share compiled code with the processes that tests start.

    The models are tiny, so compiling takes most of the time, and XLA's slow optimisations are left out.
    """
    folder = common / "cache"
    os.environ |= {
        "PROTOLENS_CACHE": str(folder),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
        "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
        "FLAX_PROFILE": "false",
        "OPENBLAS_NUM_THREADS": "1",
    }
    threadpool_limits(1)  # Its idle threads spin, and the other worker needs that core.
    jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    flax.linen.disable_named_call()


@pytest.fixture(scope="session", autouse=True)
def _small_batches():
    """Batches have fixed shapes, of which the tests' few short windows would fill only a part."""
    with pytest.MonkeyPatch.context() as patch:
        use_small_batches(patch)
        for name, room in {"TOKENS": 768, "WINDOWS": 128, "TEXTS": 128, "WORDS": 384}.items():
            patch.setattr(f"protolens_jax.training.student_data.{name}", room)
            patch.setattr(f"protolens_jax.training.student.{name}", room, raising=False)
        patch.setattr("protolens_jax.training.student._PASSES", 5)
        yield


@functools.cache
def _optimised_step():
    options = {"xla_backend_optimization_level": 2}
    return jax.jit(class_mlp._step.__wrapped__, static_argnums=(0, 1), donate_argnums=2, compiler_options=options)


@pytest.fixture(scope="module")
def optimised_class_mlp():
    """In a file that trains many folds, the class MLP's step runs so often that optimising it saves time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(class_mlp, "_step", _optimised_step())
        yield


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


@pytest.fixture
def python():
    """Start Python in the project's root. Whatever is still running at the end of the test is killed."""
    started = []

    def start(*arguments, **environment):
        command, options = [sys.executable, *map(str, arguments)], {"cwd": ROOT, "env": os.environ | environment}
        started.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.fixture
def forked(tmp_path_factory):
    """Call a function in a process with so many CPU `devices`. It starts far sooner than one from `python`."""
    started = []

    def start(function, *arguments, devices=1):
        log = tmp_path_factory.mktemp("forked") / "output"
        started.append(Forked(log, devices, function, arguments))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.fixture(scope="session")
def chromium():
    binary, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    assert binary and driver, "The pages need Chromium and ChromeDriver. Run scripts/setup."  # noqa: PT018
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    quiet = [
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "disable-quic",
        "no-first-run",
    ]
    for flag in [
        "headless",
        "disable-gpu",
        "window-size=1200,2000",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        *quiet,
    ]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome
