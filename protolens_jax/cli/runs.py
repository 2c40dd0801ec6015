"""`eval.py`: the scores of one work folder, or a table of several."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from protolens_jax.cli.faithfulness import check_flags, further_metrics, read_marks
from protolens_jax.cli.inputs import read_extensions
from protolens_jax.cli.scoring import score_table, show_metrics
from protolens_jax.cli.shell import keep_compiled_code, say
from protolens_jax.report.terminal import runs_text
from protolens_jax.runs.compare import comparison
from protolens_jax.runs.results import read_metrics
from protolens_jax.runs.workdir import held_out_rows
from protolens_jax.runtime.records import Confusion
from protolens_jax.storage import load_model


def _scores(arguments: argparse.Namespace, workdir: Path) -> tuple[dict[str, Any], Sequence[Confusion]]:
    stored = read_metrics(workdir)
    if not (arguments.data or arguments.faithfulness or arguments.lime or arguments.rationales):
        return stored["test"], ()
    # Each run takes, from all the files, the parts that it was trained with.
    keep_compiled_code()
    model = load_model(workdir / "model", read_extensions(arguments, stored.get("extensions", {})))
    if arguments.data:
        metrics, review = score_table(arguments, model)
        return metrics, review.confusions()
    marks = read_marks(arguments, model)
    test = held_out_rows(workdir) if arguments.faithfulness or arguments.lime else None
    return stored["test"] | further_metrics(arguments, model, test, marks), ()


def evaluate(arguments: argparse.Namespace) -> None:
    check_flags(arguments)
    for workdir in arguments.workdir:
        read_metrics(workdir)  # An unfinished run is refused before any other is scored.
    found = [_scores(arguments, workdir) for workdir in arguments.workdir]
    if not arguments.data:
        say("These are the scores from the end of training. Pass --data=FILE to score a table.")
    if len(found) == 1:
        metrics, confusions = found[0]
        show_metrics(metrics, "Scores" if arguments.data else "Test", confusions, as_json=arguments.json, out=None)
    else:
        runs = comparison(arguments.workdir, [metrics for metrics, _ in found], stored_explanations=not arguments.data)
        print(json.dumps(runs, indent=1) if arguments.json else runs_text(runs))
