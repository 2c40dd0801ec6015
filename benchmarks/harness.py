"""What the benchmarks share: the TF-IDF baseline, timers, and child processes with their peak memory."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

from protolens_jax.config.settings import ENGLISH
from protolens_jax.data.columns import ColumnRequest
from protolens_jax.data.tables import Table
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.predictors import explainer_of, predictor_of
from protolens_jax.text.cutter import Cutter

ROOT = Path(__file__).resolve().parent.parent
COMMAND = "import sys; from protolens_jax.cli.main import main; sys.exit(main())"


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument(
        "--data", type=Path, required=True, help="a folder of data sets, each with train and test tables"
    )
    flags.add_argument("--out", type=Path, default=ROOT / "runs" / "benchmarks", help="where runs are kept")
    return flags


def read_split(folder: Path, split: str) -> tuple[list[str], list[Any]]:
    texts, labels = Table(next(folder.glob(f"{split}.*")), ColumnRequest("text"), ColumnRequest("label")).labelled()
    return list(texts), labels


def cached(model: Any) -> Any:
    """The same estimator, reading through the embedding cache. It reads no close call again in float32."""
    twin = model._twin(model._model)
    twin._explainer = explainer_of(predictor_of(model._model, cached=True))
    return twin


def embeddings(texts: Sequence[str]) -> np.ndarray:
    """Of whole texts, by the default encoder."""
    encoder = VectorEncoder(Cutter(), load_pretrained(ENGLISH, dtype="auto")).cached("")
    return np.asarray(encoder.encode(list(map(encoder.cutter.phrase, texts))), np.float32)


def tfidf() -> Pipeline:
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2)
    return make_pipeline(vectorizer, LogisticRegression(C=10, max_iter=300))


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def side_by_side(jobs: Mapping[str, Callable[[], Any]], rounds: int = 3) -> dict[str, float]:
    """Each job's median seconds, taking turns so that a noisy machine slows all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            taken, _ = timed(job)
            seconds[name].append(taken)
    return {name: statistics.median_high(times) for name, times in seconds.items()}


# A child starts with its parent's peak memory on record, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def measured(*arguments: object, **environment: str) -> Cost:
    """Run Python with `arguments`. The memory is the peak resident size of its largest process, on Linux."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        seconds, done = timed(
            lambda: subprocess.run(command, cwd=ROOT, env=os.environ | environment, stdout=subprocess.PIPE, stderr=log)
        )
        if done.returncode:
            log.seek(0)
            sys.exit(log.read()[-3000:])
    return Cost(seconds, int(done.stdout) * 1024 / 1e9)


def train_command(preset: str, workdir: Path, settings: Mapping[str, object]) -> list[str]:
    flags = (f"--config.{name}={value}" for name, value in settings.items())
    return ["train.py", f"--config=configs/{preset}", f"--workdir={workdir.resolve()}", *flags]


def print_row(cells: Sequence[object], *, header: bool = False) -> None:
    """One row of a Markdown table, at once, so that a stopped run still shows what it measured."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if header:
        print("|---" * len(cells) + "|", flush=True)


def port_of(server: "subprocess.Popen[str]") -> int:
    """Wait until a server says where it listens."""
    for line in server.stderr or ():
        if found := re.search(r":(\d+)/", line):
            return int(found[1])
    sys.exit("The server ended before it listened.")
