"""How the tests' processes are set up. The fixtures are in the modules that `FIXTURE_MODULES` names."""

import gc
import importlib.metadata
import os
import sys

import pytest
from packaging.version import Version

FIXTURE_MODULES = ("browsing", "compiled", "fitted", "processes")
GROUPS = {
    "forks": ("devices", "train_script"),
    "networks": ("estimator", "extensions", "editing", "explanations", "faithfulness", "reasons", "serve"),
    "summaries": ("default_encoder", "key_points", "reader", "subjects", "summary", "totals", "report", "server_page"),
}
"""One worker runs all the files of a group, since they need the same server, compiled code, or encoders and browser."""


def _xla_flags():
    flags = [os.environ.get("XLA_FLAGS", ""), "--xla_cpu_multi_thread_eigen=false"]
    # The older emitters compile three times as fast. Later versions lack the flag.
    if Version(importlib.metadata.version("jax")) < Version("0.11"):
        flags += ["--xla_cpu_use_fusion_emitters=false", "--xla_cpu_parallel_codegen_split_count=1"]
    return " ".join(flags).strip()


os.environ |= {
    # The models are tiny, so compiling takes most of the time, and XLA's slow optimisations are left out.
    "XLA_FLAGS": _xla_flags(),
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
    "FLAX_PROFILE": "false",
    # The workers fill the cores, so further threads would only wait for them.
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false",
    "PJRT_NPROC": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # XLA frees and takes memory so often that it is faster to keep some, and in large pages.
    "MALLOC_TOP_PAD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}

# Dozens of processes import the package. Without bytecode, each would compile it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

gc.set_threshold(200_000)  # As the commands do.


def pytest_configure(config):
    """The process that only hands out the tests needs no fixtures. Its workers would wait while it imported JAX."""
    if config.getoption("numprocesses") and not config.getoption("collectonly"):
        return
    for name in FIXTURE_MODULES:
        config.pluginmanager.import_plugin(name)

    import hypothesis

    hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
    hypothesis.settings.load_profile("seeded")


def _group_of(item):
    """A file that is in none of the `GROUPS` is a group of its own."""
    subject = item.path.stem.removeprefix("test_")
    return next((group for group, subjects in GROUPS.items() if subject in subjects), subject)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Start the large groups first, so that no worker is left to finish one alone."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_group_of(item)))
    items.sort(key=lambda item: _group_of(item) not in GROUPS)


def pytest_collection_finish():
    """What has been imported stays, so the garbage collector need not look at it again."""
    gc.freeze()


def pytest_sessionfinish():
    """Spare the process several collections of all that JAX has traced, just before it ends."""
    gc.freeze()


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """A folder that all of pytest's workers share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base


@pytest.fixture(scope="session", autouse=True)
def _private_cache(common):
    """Keep away from the user's cache."""
    os.environ["PROTOLENS_CACHE"] = str(common / "cache")
