"""Fixtures that start other processes: a new Python, or a fork that has JAX and the training code imported.

Those imports take a new Python seconds. The forks come from a server that has done nothing else. It never starts JAX's
backend, which would not survive.
"""

import multiprocessing
import os
import subprocess
import sys

import jax
import pytest
from compiled import suit_tiny_models
from synthetic import ROOT

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "pytest",
        "transformers.models.auto.tokenization_auto",
        "protolens_jax.estimator",
        "protolens_jax.functional",
        "protolens_jax.cli.train_script",
        "protolens_jax.runs.workdir",
        "protolens_jax.runs.run",
    ]
)


def _run(log, devices, function, arguments):
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    suit_tiny_models(pytest.MonkeyPatch())  # As in the tests' own process, whose compiled code it can then use.
    sys.exit(function(*arguments))


class Forked:
    """Calls a function in another process, which ends with the status that it returns. `finish` waits for it."""

    def __init__(self, log, devices, function, arguments):
        self._log = log
        self._process = _CONTEXT.Process(target=_run, args=(log, devices, function, arguments))
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def communicate(self, timeout):
        self._process.join(timeout)
        return self._log.read_text(), None

    def kill(self):
        self._process.kill()
        self._process.join()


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
