"""What a shipped model costs: to install, to start, and on more than one worker.

    python benchmarks/shipping.py --data DIR wheel yelp=MODEL [--python 3.13]      # needs uv
    python benchmarks/shipping.py --data DIR dask yelp=MODEL_OF_A_STUDENT
    python benchmarks/shipping.py --data DIR command hotel=MODEL

To compare two releases, run `command` in turn with each on `PYTHONPATH`.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import COMMAND, ROOT, measured, parser, print_row, read_split, side_by_side, timed

from protolens_jax import ProtoLensClassifier

TEXT = "The room was filthy, but the staff were kind."
SCORE = "import json, sys, shipped; print(json.dumps(shipped.load().predict_proba(json.load(sys.stdin)).tolist()))"
ON_DASK = """
import pathlib, sys, time
from score_with_dask import local_cluster, score_folder
if __name__ == "__main__":
    with local_cluster(int(sys.argv[1])) as client:
        began, folder = time.perf_counter(), pathlib.Path(sys.argv[2])
        rows = score_folder(client, "shipped", folder, folder / "scored")
        peak = max(client.run(lambda: __import__("resource").getrusage(0).ru_maxrss).values())
        print(rows, round(time.perf_counter() - began, 1), peak // 1000)
"""
ROWS_IN_A_FILE = 25_000


def output(*command: object, **options: object) -> str:
    return str(subprocess.check_output(list(map(str, command)), text=True, **options))  # type: ignore[call-overload]


def build_wheel(saved: Path, folder: Path) -> Path:
    return Path(output(sys.executable, "-c", COMMAND, "package", saved, "--name=shipped", f"--out={folder}").strip())


def wheel(saved: Path, texts: list[str], scratch: Path, arguments: argparse.Namespace) -> None:
    built = build_wheel(saved, scratch)
    python = scratch / "venv" / "bin" / "python"
    output("uv", "venv", "--quiet", f"--python={arguments.python}", scratch / "venv")
    output("uv", "pip", "install", "--quiet", "--compile-bytecode", f"--python={python}", built)
    installed = sum(path.lstat().st_size for path in (scratch / "venv").rglob("*"))
    seconds = side_by_side(
        {
            "numpy": lambda: output(python, "-c", "import numpy"),
            "ours": lambda: output(python, "-c", f"import shipped; print(shipped.load().explain([{TEXT!r}])[0])"),
        },
        rounds=9,
    )
    ours = ProtoLensClassifier.load(saved).predict_proba(texts)
    theirs = output(python, "-c", SCORE, input=json.dumps(texts))
    figures = {
        "Python": output(python, "--version").split()[1],
        "wheel, MB": f"{built.stat().st_size / 1e6:.1f}",
        "installed, MB": f"{installed / 1e6:.0f}",
        "first explanation, s": f"{seconds['ours']:.2f}",
        "over import numpy": f"{seconds['ours'] / seconds['numpy']:.1f}",
        "other labels": (ours.argmax(axis=1) != np.argmax(json.loads(theirs), axis=1)).sum(),
        "largest gap": f"{np.abs(ours - json.loads(theirs)).max():.0e}",
    }
    print_row(list(figures), header=True)
    print_row(list(figures.values()))


def dask(saved: Path, texts: list[str], scratch: Path, arguments: argparse.Namespace) -> None:
    zipfile.ZipFile(build_wheel(saved, scratch)).extractall(scratch)
    (scratch / "job.py").write_text(ON_DASK)
    environment = os.environ | {"PYTHONPATH": f"{scratch}{os.pathsep}{ROOT / 'examples'}"}
    print_row(["workers", "rows", "seconds", "a worker's peak, MB"], header=True)
    for workers, rows in ((2, arguments.rows // 10), (2, arguments.rows), (1, arguments.rows)):
        table = pd.DataFrame({"text": np.resize(np.array(texts, object), ROWS_IN_A_FILE)})
        for part in range(rows // ROWS_IN_A_FILE):
            table.to_parquet(scratch / f"{part}.parquet")
        print_row([workers, *output(sys.executable, scratch / "job.py", workers, scratch, env=environment).split()])


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def command(saved: Path, texts: list[str], *_: object) -> None:
    def explain_one_text() -> tuple[float, float]:
        before = cpu_seconds_of_children()
        cost = measured("-P", "-c", COMMAND, "explain", saved, "--text", TEXT)
        return cpu_seconds_of_children() - before, cost.gigabytes

    seconds, gigabytes = np.median([explain_one_text() for _ in range(3)], axis=0)
    model = ProtoLensClassifier.load(saved)
    model.predict(texts[:20])
    seconds_for_200, _ = timed(lambda: model.predict(texts[:200]))
    print_row(["CPU seconds for one text", "GB", "texts/s once loaded"], header=True)
    print_row([f"{seconds:.2f}", f"{gigabytes:.2f}", f"{200 / seconds_for_200:.1f}"])


def main() -> None:
    flags = parser(__doc__)
    parts: dict[str, Callable[..., None]] = {"wheel": wheel, "dask": dask, "command": command}
    flags.add_argument("part", choices=parts)
    flags.add_argument("run", metavar="NAME=MODEL")
    flags.add_argument("--python", default=sys.executable, help="for the wheel")
    flags.add_argument("--rows", type=int, default=1_000_000, help="for Dask")
    arguments = flags.parse_args()
    name, saved = arguments.run.split("=")
    texts = read_split(arguments.data / name, "test")[0]
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](Path(saved).resolve(), texts, Path(scratch), arguments)


if __name__ == "__main__":
    main()
