"""Kill a run with SIGKILL at ten moments, start it again each time, and compare it with an unbroken run.

    python benchmarks/resume.py --data DIR

Each moment has a work folder and an embedding cache of its own.
"""

import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import ROOT, measured, parser, print_row, read_split, train_command

from protolens_jax import ProtoLensClassifier

# The process dies on entering a function for the nth time.
MOMENTS = {
    "encoding, before any write": ("protolens_jax.encoders.pretrained", "_embed", 2),
    "encoding, between vectors and keys": ("os", "fsync", 2),
    "encoding, the validation rows": ("protolens_jax.encoders.cache:EmbeddingCache", "_append", 2),
    "training, before any checkpoint": ("protolens_jax.training.loop", "_step_in_place", 2),
    "training, within an epoch": ("protolens_jax.training.loop", "_step_in_place", 11),
    "aligning": ("protolens_jax.training.loop", "align_on_devices", 2),
    "saving, a checkpoint half written": (
        "orbax.checkpoint._src.path.atomicity:AtomicRenameTemporaryPath",
        "finalize",
        8,
    ),
    "finishing, the head": ("protolens_jax.training.finish", "_final_head", 1),
    "finishing, the model half written": ("pathlib:Path", "write_bytes", 2),
    "finishing, before metrics.json": ("protolens_jax.runs.results", "write_text", 2),
}
SABOTEUR = """
import os, pkgutil, signal, sys
from protolens_jax.cli.scripts import train_main
owner, name, calls = pkgutil.resolve_name(sys.argv[1]), sys.argv[2], []
real = getattr(owner, name)
def wrapped(*args, **options):
    if not any("compiled" in str(arg) for arg in args[:1] if isinstance(arg, os.PathLike)):
        calls.append(1)
    if len(calls) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*args, **options)
setattr(owner, name, wrapped)
train_main(sys.argv[5:])
"""


def main() -> None:
    arguments = parser(__doc__).parse_args()
    data = (arguments.data / "ag_news").resolve()
    texts = read_split(data, "train")[0][-100:]
    settings = {
        "data.path": data,
        "data.max_train": 200,
        "data.max_test": 40,
        "train.epochs": 3,
        "train.checkpoint_every": 4,
    }
    settings["encoder.name"] = "sentence-transformers/all-MiniLM-L6-v2"

    def run(moment: tuple[str, str, int] | None) -> np.ndarray:
        with tempfile.TemporaryDirectory() as scratch:
            command = train_command("ag_news.py", Path(scratch) / "run", settings)
            environment = {"PROTOLENS_CACHE": f"{scratch}/cache", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
            environment["JAX_COMPILATION_CACHE_DIR"] = str(arguments.out.resolve() / "compiled")
            if moment:
                saboteur = [sys.executable, "-c", SABOTEUR, *map(str, moment), *command]
                killed = subprocess.run(saboteur, cwd=ROOT, env=os.environ | environment, capture_output=True)
                assert killed.returncode == -signal.SIGKILL, f"{moment} never came: {killed.stderr[-500:]!r}"
            measured(*command, **environment)
            return ProtoLensClassifier.load(Path(scratch) / "run" / "model").predict_proba(texts)

    unbroken = run(None)
    print_row(["killed while", "largest difference in probability"], header=True)
    with ThreadPoolExecutor(2) as pool:
        for name, resumed in zip(MOMENTS, pool.map(run, MOMENTS.values()), strict=True):
            print_row([name, f"{np.abs(resumed - unbroken).max():.0e}"])


if __name__ == "__main__":
    main()
