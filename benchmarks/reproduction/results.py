"""The file of figures: a line for each experiment, with the code, the data and the machine that gave it."""

import datetime
import hashlib
import json
import platform
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import jax
from harness import ROOT

from protolens_jax import ProtoLensError
from protolens_jax.data.files import write_text
from protolens_jax.runtime.threads import allowed_cores
from reproduction.plan import Experiment

RECORDED = Path(__file__).with_name("figures.jsonl")
"""The figures that we measured."""
_CODE = ("protolens_jax/**/*.py", "protolens_jax/**/*.safetensors", "examples/pro*net.py", "*/*/experiments.py")


def code_digest() -> str:
    """Hash all the code and the shipped weights that a figure depends on."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _CODE for path in ROOT.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def describe_commit() -> str:
    """Name the commit, with `-dirty` if any file differs from it."""
    if not shutil.which("git"):
        return "unknown"
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip() or "unknown"


def describe_machine() -> str:
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    processor = f"{allowed_cores()} cores of {named[1] if named else platform.machine()}"
    if jax.default_backend() != "cpu":
        processor = f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}, {processor}"
    return f"{processor}, JAX {jax.__version__}"


class Results:
    """The figures by experiment. The file is written again after each one, so a stop loses only that."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._origin = {"code": code_digest(), "commit": describe_commit()}
        lines = path.read_text().splitlines() if path.exists() else []
        try:
            self._records = {record["experiment"]: record for record in map(json.loads, filter(None, lines))}
        except (ValueError, KeyError, TypeError) as error:
            raise ProtoLensError(f"{path} is not a file of figures from this command. Name another.") from error

    def get(self, experiment: Experiment) -> dict[str, Any] | None:
        return self._records.get(experiment.key)

    def is_current(self, experiment: Experiment, data_digest: str) -> bool:
        """Say whether the experiment has a figure from this very code and these very rows."""
        record = self.get(experiment) or {}
        return record.get("code") == self._origin["code"] and record.get("data") == data_digest

    def put(self, experiment: Experiment, figures: dict[str, Any], data_digest: str) -> None:
        origin = {**self._origin, "data": data_digest, "machine": describe_machine()}
        today = datetime.datetime.now(datetime.UTC).date().isoformat()
        self._records[experiment.key] = {"experiment": experiment.key, **figures, **origin, "date": today}
        write_text(self.path, "".join(json.dumps(record) + "\n" for _, record in sorted(self._records.items())))
