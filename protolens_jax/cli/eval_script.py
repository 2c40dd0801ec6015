"""`eval.py`: show a run's scores, or compare several runs."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from protolens_jax.cli.compiled_code import keep_compiled_code
from protolens_jax.cli.flags import add_columns, add_extensions
from protolens_jax.cli.main import dispatch
from protolens_jax.cli.scoring import (
    add_faithfulness,
    check_flags,
    further_metrics,
    read_marks,
    score_table,
    show_metrics,
)
from protolens_jax.cli.shell import Parser, run_command, say
from protolens_jax.runtime.records import Confusion


def _score_run(arguments: argparse.Namespace, workdir: Path) -> tuple[dict[str, Any], Sequence[Confusion]]:
    from protolens_jax.cli import inputs
    from protolens_jax.runs.opening import open_work_folder
    from protolens_jax.runs.results import read_metrics
    from protolens_jax.storage.models import load_model

    stored = read_metrics(workdir)
    if not (arguments.data or arguments.faithfulness or arguments.lime or arguments.rationales):
        return stored["test"], ()
    # Each run takes, from all the files, the parts that it was trained with.
    keep_compiled_code()
    model = load_model(workdir / "model", inputs.read_extensions(arguments, stored.get("extensions", {})))
    if arguments.data:
        metrics, review = score_table(arguments, model)
        return metrics, review.confusions()
    marks = read_marks(arguments, model)
    test = open_work_folder(workdir).test_rows() if arguments.faithfulness or arguments.lime else None
    return stored["test"] | further_metrics(arguments, model, test, marks), ()


def _evaluate(arguments: argparse.Namespace) -> None:
    from protolens_jax.report.metrics_text import runs_text
    from protolens_jax.runs.comparison import comparison
    from protolens_jax.runs.results import read_metrics

    check_flags(arguments)
    for workdir in arguments.workdir:
        read_metrics(workdir)  # An unfinished run is refused before any other is scored.
    found = [_score_run(arguments, workdir) for workdir in arguments.workdir]
    if not arguments.data:
        say("These are the scores from the end of training. Pass --data=FILE to score a table.")
    if len(found) == 1:
        metrics, confusions = found[0]
        show_metrics(metrics, "Scores" if arguments.data else "Test", confusions, as_json=arguments.json, out=None)
    else:
        runs = comparison(arguments.workdir, [metrics for metrics, _ in found], stored_explanations=not arguments.data)
        print(json.dumps(runs, indent=1) if arguments.json else runs_text(runs))


def eval_main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("python eval.py", description="Show a run's scores, or compare several runs in one table.")
    parser.add_argument(
        "--workdir",
        type=Path,
        required=True,
        action="extend",
        nargs="+",
        metavar="DIR",
        help="the folder of a finished run; give several to compare them",
    )
    parser.add_argument("--data", type=Path, metavar="FILE", help="a labelled table to score instead of the test split")
    parser.add_argument("--json", action="store_true", help="write JSON instead of a table")
    add_columns(parser)
    add_faithfulness(parser)
    add_extensions(parser)
    arguments = parser.parse_args(argv)
    return run_command(lambda: dispatch(_evaluate, arguments))
