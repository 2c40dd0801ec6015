"""Time every command, its Python call and the server's routes, on 10 rows and on 10,000.

    python benchmarks/commands.py --data DIR steam [--only PATTERN] [--again]

The texts are cut to their first 200 characters. A model learns from the first 10,000 rows, and reads the next 10,000.
A command's time includes starting Python and opening the model, and a call's and a route's do not. Only audit, edit
and speed-up find their rows' embeddings in the cache. Times are kept in --out, so a stopped run resumes.
"""

import contextlib
import functools
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from harness import COMMAND, ROOT, parser, port_of, print_row, read_split, timed

from protolens_jax import ProtoLensClassifier, ProtoLensError, summarise
from protolens_jax.serve.schemas import MAX_TEXTS

SIZES = (10, 10_000)
CHARACTERS = 200


class Job(NamedTuple):
    """One thing to time. In its `command`, MODEL, ROWS and OUT stand for paths. Its `call` takes a model and the rows.

    Its `rows` are "new", or the model's own: "fresh" with an empty cache, or "cached".
    """

    command: str
    call: Callable[[Any, pd.DataFrame], Any] | None
    route: str | None = None
    rows: str = "new"


def _explain(model: Any, rows: pd.DataFrame, *, key_words: bool) -> list[Any]:
    return [one.to_dict(compact=True) for one in model.explain(rows.text, key_words=key_words)]


READING = {
    "predict": Job("predict MODEL ROWS --out OUT.csv", lambda model, rows: model.predict_proba(rows.text)),
    "predict --review": Job(
        "predict MODEL ROWS --review --out OUT.csv", lambda model, rows: model.assess(rows.text), "predict"
    ),
    "explain": Job(
        "explain MODEL ROWS --compact --out OUT.jsonl", functools.partial(_explain, key_words=False), "explain"
    ),
    "explain --key-words": Job(
        "explain MODEL ROWS --compact --key-words --out OUT.jsonl",
        functools.partial(_explain, key_words=True),
        "explain with key words",
    ),
    "eval": Job("eval MODEL ROWS", lambda model, rows: model.score(rows.text, rows.label)),
    "suggest": Job("suggest MODEL ROWS -n 5 --out OUT.csv", lambda model, rows: model.suggest(rows.text, 5)),
    "summary": Job("summary MODEL ROWS --out OUT.html", lambda model, rows: model.summarise(rows.text)),
}
JOBS = {
    "train": Job(
        "train ROWS --out OUT", lambda _, rows: ProtoLensClassifier().fit(rows.text, rows.label), rows="fresh"
    ),
    "audit": Job(
        "audit ROWS --out OUT.csv", lambda _, rows: ProtoLensClassifier().audit(rows.text, rows.label), rows="cached"
    ),
    "edit remove": Job(
        "edit remove MODEL 3 --data ROWS --out OUT",
        lambda model, rows: model.remove_prototypes([3], rows.text, rows.label),
        rows="cached",
    ),
    "speed-up": Job(
        "speed-up MODEL --data ROWS --max-loss none --out OUT",
        lambda model, rows: model.speed_up(rows.text, None, y=rows.label),
        rows="cached",
    ),
    "summary, with no model": Job("summary ROWS --out OUT.html", lambda _, rows: summarise(rows.text)),
    **READING,
    **{f"{name}, student": job for name, job in READING.items()},
}
WITH_NO_ROWS = {
    "info": Job("info MODEL", lambda model, _: model.info(), "health"),
    "prototypes": Job("prototypes MODEL", lambda model, _: model.prototypes(), "prototypes"),
    "package": Job("package MODEL --name shipped --out OUT", None),
}


class Bench:
    """Holds the tables and the models in `folder`, and times jobs on them."""

    def __init__(self, data: Path, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "compiled")
        texts, labels = read_split(data, "train")
        table = pd.DataFrame({"text": [text[:CHARACTERS] for text in texts], "label": labels})
        self._own = table[: SIZES[-1]]
        self._new = table[SIZES[-1] : 2 * SIZES[-1]]
        self._own.to_csv(folder / "own.csv", index=False)

    def _rows(self, job: Job, size: int) -> pd.DataFrame:
        return (self._new if job.rows == "new" else self._own)[:size]

    def _run(self, *arguments: object) -> int:
        command = [sys.executable, "-c", COMMAND, *map(str, arguments)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if "Traceback" in done.stderr:
            sys.exit(done.stderr[-3000:])
        return done.returncode

    def model(self, name: str) -> Path:
        """Give the model for the job of this name, and make it if need be."""
        slow = self._folder / "transformer"
        fast = self._folder / "student"
        rows = self._folder / "own.csv"
        if not slow.exists():
            os.environ["PROTOLENS_CACHE"] = str(self._folder / "cache")
            self._run("train", rows, "--out", slow)
        if name.endswith("student") and not fast.exists():
            with self._scratch(JOBS["speed-up"]):
                self._run("speed-up", slow, "--data", rows, "--max-loss=none", "--out", fast)
        return fast if name.endswith("student") else slow

    @contextlib.contextmanager
    def _scratch(self, job: Job) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["PROTOLENS_CACHE"] = f"{scratch}/cache"
            if job.rows == "cached":
                shutil.copytree(self._folder / "cache", f"{scratch}/cache")
            yield Path(scratch)

    def command(self, job: Job, model: Path, size: int) -> float | None:
        with self._scratch(job) as scratch:
            self._rows(job, size).to_csv(scratch / "rows.csv", index=False)
            paths = {"MODEL": model, "ROWS": scratch / "rows.csv", "OUT": scratch / "out"}
            words = job.command.split()
            for name, path in paths.items():
                words = [word.replace(name, str(path), 1) if word.startswith(name) else word for word in words]
            seconds, status = timed(lambda: self._run(*words))
        return None if status else seconds

    def call(self, job: Job, model: Path, size: int) -> float | None:
        if job.call is None:
            return None
        loaded = ProtoLensClassifier.load(model)
        loaded.predict(self._own.text[:1])
        quietly = contextlib.redirect_stdout(io.StringIO())
        with self._scratch(job), quietly, warnings.catch_warnings(action="ignore"), contextlib.suppress(ProtoLensError):
            return timed(functools.partial(job.call, loaded, self._rows(job, size)))[0]
        return None

    def route(self, job: Job, model: Path, size: int) -> float | None:
        if job.route is None:
            return None
        texts = self._rows(job, size).text.tolist()
        path, _, option = job.route.partition(" ")
        options = {"key_words": True} if option else {}
        bodies: list[Any] = [
            {"texts": texts[start : start + MAX_TEXTS], **options} for start in range(0, size, MAX_TEXTS)
        ]
        with serving(model) as address:
            seconds, _ = timed(lambda: [ask(f"{address}/{path}", body) for body in bodies or [None]])
            return seconds


@contextlib.contextmanager
def serving(model: Path) -> Iterator[str]:
    command = [sys.executable, "-c", COMMAND, "serve", str(model), "--port=0"]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = port_of(server)
            ask(f"http://127.0.0.1:{port}/health", None)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def ask(address: str, body: Any) -> bytes:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(address, data, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return bytes(response.read())


def shown(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds:.0f}" if seconds >= 10 else f"{seconds:.2g}"


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("name")
    flags.add_argument("--only", default="", metavar="PATTERN", help="the jobs whose names match this")
    flags.add_argument("--again", action="store_true", help="time them even if their times are kept")
    arguments = flags.parse_args()
    folder = arguments.out.resolve() / f"{arguments.name}-commands"
    bench = Bench(arguments.data / arguments.name, folder)
    record = folder / "seconds.json"
    kept = json.loads(record.read_text()) if record.exists() else {}

    print_row(["seconds for 10 and 10,000 rows", "command", "call", "route"], header=True)
    for name, job in (JOBS | WITH_NO_ROWS).items():
        if not re.search(arguments.only, name):
            continue
        if arguments.again or name not in kept:
            model = bench.model(name)
            sizes = SIZES if name in JOBS else (0,)
            kept[name] = [[way(job, model, size) for size in sizes] for way in (bench.command, bench.call, bench.route)]
            record.write_text(json.dumps(kept))
        cells = [", ".join(map(shown, times)) if any(times) else "" for times in kept[name]]
        print_row([name, *cells])


if __name__ == "__main__":
    main()
