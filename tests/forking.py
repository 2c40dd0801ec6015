"""Processes that start with JAX and the training code already imported, which takes a new Python seconds.

They are forked from a server that has only imported those. It never starts JAX's backend, which would not survive.
"""

import multiprocessing
import os
import sys

import jax
import pytest
from compiled import use_small_batches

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
    use_small_batches(pytest.MonkeyPatch())  # As in the tests' own process, whose compiled code it can then use.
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
