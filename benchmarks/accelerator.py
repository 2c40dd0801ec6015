"""Check a machine's accelerators end to end. It needs no data and no network, and is sized for under ten minutes.

    python benchmarks/accelerator.py
    python benchmarks/accelerator.py --small    # on a CPU, to see that the script works

It checks agreement with the CPU, repeatability, resuming, throughput and memory, with random weights of E5-small's
size. Each stage is a process of its own. The exit status is 1 if a check fails.
"""

import argparse
import functools
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import made_up
import numpy as np
from harness import ROOT, print_row, timed, train_command

from protolens_jax import ProtoLensClassifier
from protolens_jax.cli.train_script import train_main
from protolens_jax.config.config import Config
from protolens_jax.encoders.engines import jax_engine
from protolens_jax.encoders.hub import load_pretrained
from protolens_jax.runs.monitor import WorkdirMonitor
from protolens_jax.runtime.tokenizer import Tokens

TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-2}
MODES: dict[str, dict[str, object]] = {
    "cached": {"encoder.mode": "cached"},
    "streaming": {"encoder.mode": "streaming"},
    "fine-tuned": {"encoder.fine_tune": True},
}
TEN_MINUTES = 600
KILLED_AT = 30
MOST_MEMORY = 0.8
PROBES = [text for text, _ in made_up.labelled(8, seed=3)]


def matmul_flops(dtype: str, size: int = 1024, repeats: int = 5) -> float:
    """The best rate of a square matrix product on one device, in FLOP/s."""
    matrix = jax.numpy.ones((size, size), dtype)
    product = jax.jit(lambda a, b: jax.numpy.dot(a, b, precision="highest", preferred_element_type="float32"))
    times = [timed(lambda: product(matrix, matrix).block_until_ready())[0] for _ in range(repeats + 1)]
    return 2 * size**3 / min(times)


def encode_in_order(pretrained: Any, tokens: Tokens, order: np.ndarray) -> np.ndarray:
    """Encode the windows in this `order`, and give their vectors in their own."""
    parts = ((some, tokens.take(some)) for some in np.array_split(order, len(order) // 4096 + 1))
    names, vectors = zip(*jax_engine(pretrained).encode_reproducibly(parts), strict=True)
    return np.concatenate(vectors)[np.argsort(np.concatenate(names))]


def encoder_stage(folder: str, windows: str) -> dict[str, Any]:
    devices = jax.local_device_count()
    n_windows = int(windows) * devices
    matrix_size = 1024 if jax.default_backend() == "cpu" else 8192
    found: dict[str, Any] = {"device": jax.devices()[0].device_kind, "devices": devices}
    for dtype in TOLERANCES:
        pretrained = load_pretrained(folder, dtype=dtype)
        tokens = Tokens.of(pretrained.tokenizer(made_up.sentences(n_windows, seed=4)))
        first = encode_in_order(pretrained, tokens, np.arange(n_windows))
        order = np.random.default_rng(0).permutation(n_windows)
        seconds, shuffled = timed(functools.partial(encode_in_order, pretrained, tokens, order))
        flops = len(tokens.ids) * pretrained.architecture.flops_per_token / seconds
        found[dtype] = {
            "vectors": pretrained.encode(made_up.sentences(32, seed=5), jax_engine(pretrained)).tolist(),
            "repeatable": bool(np.array_equal(first, shuffled)),
            "rate": n_windows / seconds,
            "share": flops / devices / matmul_flops(dtype, matrix_size),
        }
    return found


def cpu_stage(encoder: str, *models: str) -> dict[str, Any]:
    return {
        "vectors": load_pretrained(encoder).encode(made_up.sentences(32, seed=5)).tolist(),
        "probabilities": [ProtoLensClassifier.load(model).predict_proba(PROBES).tolist() for model in models],
    }


def training_stage(killed_at: str, workdir: str, *arguments: str) -> dict[str, Any]:
    reports = []
    report = WorkdirMonitor.steps_done

    def recorded(monitor: WorkdirMonitor, step: int, values: Mapping[str, float]) -> None:
        if 0 < int(killed_at) <= step:
            os.kill(os.getpid(), signal.SIGKILL)
        reports.append(values)
        report(monitor, step, values)

    WorkdirMonitor.steps_done = recorded  # type: ignore[method-assign, assignment]
    if status := train_main(arguments):
        sys.exit(status)
    memory = [device.memory_stats() or {} for device in jax.local_devices()]
    return json.loads(Path(workdir, "metrics.json").read_bytes()) | {
        "probabilities": ProtoLensClassifier.load(Path(workdir, "model")).predict_proba(PROBES).tolist(),
        "speed": np.median([values["texts_per_second"] for values in reports]),
        "wait": np.median([values["input_wait"] for values in reports]),
        "peak": max(stats.get("peak_bytes_in_use", 0) for stats in memory),
        "limit": min(stats.get("bytes_limit", 0) for stats in memory),
        "host": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


STAGES: dict[str, Any] = {
    "backend": jax.default_backend,
    "encoder": encoder_stage,
    "cpu": cpu_stage,
    "training": training_stage,
}


class Checks:
    """Runs stages, and prints each check as soon as it is made."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.failed = 0
        self.began = time.perf_counter()

    def stage(self, *arguments: object, status: int = 0, **environment: str) -> Any:
        settings = {"HF_HUB_OFFLINE": "1", "JAX_COMPILATION_CACHE_DIR": str(self.folder / "compiled")}
        settings |= {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0", **environment}
        command = [sys.executable, __file__, "--stage", *map(str, arguments)]
        done = subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(f"{done.stderr[-3000:]}\nThe stage {arguments[0]} ended with status {done.returncode}.")
        return None if status else json.loads(done.stdout.splitlines()[-1])

    def note(self, name: str, figure: str, passed: bool | None = None) -> None:
        if passed is None:
            result = ""
        elif passed:
            result = "ok"
        else:
            result = "FAILED"
            self.failed += 1
        print_row([name, figure, result])

    def close(self, name: str, ours: Any, theirs: Any, tolerance: float) -> None:
        gap = float(np.abs(np.subtract(ours, theirs)).max())
        self.note(name, f"differ by {gap:.0e}, of {tolerance:g} allowed", gap <= tolerance)


def check_training(checks: Checks, mode: str, settings: dict[str, object]) -> Any:
    """An unbroken run, and one that is killed and resumed. Each has an embedding cache of its own."""

    def train(name: str, killed_at: int = 0) -> Any:
        workdir = checks.folder / f"{mode}-{name}"
        own_cache = {"encoder.cache_dir": checks.folder / f"cache-{mode}-{name}"}
        arguments = train_command("hotel.py", workdir, settings | MODES[mode] | own_cache)[1:]
        status = -signal.SIGKILL if killed_at else 0
        return checks.stage("training", killed_at, workdir, *arguments, status=status)

    whole = train("whole")
    train("killed", KILLED_AT)
    resumed = train("killed")
    checks.note(f"{mode}: test accuracy", f"{whole['test']['accuracy']:.3f}", whole["test"]["accuracy"] > 0.9)
    checks.note(
        f"{mode}: resumed after SIGKILL", f"at step {resumed['resumed_at_step']}", resumed["resumed_at_step"] > 0
    )
    checks.close(f"{mode}: that run and an unbroken one", resumed["probabilities"], whole["probabilities"], 0)
    reading = f"{whole['seconds']['encoding']:.0f} s of reading"
    checks.note(
        f"{mode}: throughput", f"{whole['speed']:,.0f} texts/s, input wait {whole['wait']:.0%}, after {reading}"
    )
    checks.note(f"{mode}: host memory", f"{whole['host'] / 1e9:.1f} GB")
    if whole["limit"]:
        used = f"{whole['peak'] / 1e9:.1f} of {whole['limit'] / 1e9:.0f} GB"
        checks.note(f"{mode}: device memory", used, whole["peak"] < MOST_MEMORY * whole["limit"])
    return whole["probabilities"]


def check_all(checks: Checks, *, small: bool) -> None:
    if not small and checks.stage("backend") == "cpu":
        sys.exit("JAX finds no accelerator. Install the cuda12, cuda13 or tpu extra, or pass --small.")
    encoder = checks.folder / "encoder"
    data = checks.folder / "data"
    made_up.write_encoder(encoder, *((64, 2) if small else (384, 12)))
    found = checks.stage("encoder", encoder, 2048 if small else 65_536)
    print(f"{found['devices']} x {found['device']}, JAX {jax.__version__}\n")
    print_row(["check", "figure", "result"], header=True)
    for dtype in TOLERANCES:
        own = found[dtype]
        checks.note(f"{dtype}: windows encoded again in another order", "the same to the last bit", own["repeatable"])
        checks.note(f"{dtype}: encoding", f"{own['rate']:,.0f} windows/s, {own['share']:.0%} of matrix-product speed")

    batch = (8 if small else Config().train.batch_size) * found["devices"]
    made_up.write_data(data, (40 if small else 160) * batch)
    settings = {
        "data.path": data, "data.max_train": 0, "encoder.name": encoder, "windows.length": 12,
        "model.n_prototypes": 64, "train.batch_size": batch, "train.epochs": 2, "train.checkpoint_every": 20,
        **({"encoder.dtype": "bfloat16"} if small else {}),
    }  # fmt: skip
    probabilities = [check_training(checks, mode, settings) for mode in MODES]
    on_cpu = checks.stage("cpu", encoder, *(checks.folder / f"{m}-whole" / "model" for m in MODES), JAX_PLATFORMS="cpu")
    for dtype, tolerance in TOLERANCES.items():
        checks.close(f"{dtype}: embeddings here and on the CPU", found[dtype]["vectors"], on_cpu["vectors"], tolerance)
    checks.close("probabilities here and on the CPU", probabilities, on_cpu["probabilities"], 0.05)
    seconds = time.perf_counter() - checks.began
    checks.note("all of this", f"{seconds:.0f} s", seconds <= TEN_MINUTES)


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("--small", action="store_true")
    flags.add_argument("--stage", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    arguments = flags.parse_args()
    if arguments.stage:
        print(json.dumps(STAGES[arguments.stage[0]](*arguments.stage[1:])))
        return
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(Path(folder))
        check_all(checks, small=arguments.small)
    sys.exit(checks.failed > 0)


if __name__ == "__main__":
    main()
