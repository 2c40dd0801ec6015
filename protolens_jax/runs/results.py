"""What a finished run leaves in its work folder, and a comparison of several runs."""

import itertools
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from protolens_jax.data.datasets import Dataset
from protolens_jax.data.files import write_text
from protolens_jax.evaluate.faithfulness import explanation_measures
from protolens_jax.evaluate.metrics import metrics_of
from protolens_jax.evaluate.reporting import ScoredExamples
from protolens_jax.inference.predictors import predictor_of
from protolens_jax.report.html import source_of
from protolens_jax.report.terminal import metrics_text, prototypes_text, wants_colour
from protolens_jax.runs.checkpoints import WorkdirMonitor
from protolens_jax.runs.workdir import config_of
from protolens_jax.runtime.display import explanation_text, leading
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.storage.models import save_model
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.fit import Fitted

# What a finished run leaves in its work folder and prints.

METRICS = "metrics.json"


def write_results(workdir: Path, fitted: Fitted, data: Dataset, logits: np.ndarray, monitor: WorkdirMonitor) -> None:
    """The model, the report and, last because it marks the run as done, `METRICS`. `logits` are the test split's."""
    model, history, stopwatch = fitted.model, fitted.progress.history, monitor.stopwatch
    save_model(model, workdir / "model")
    metrics = {"validation": validation_metrics(model), "test": metrics_of(model, logits, data.test)}
    review = ScoredExamples(predictor_of(model), data.test, logits)
    prototypes = model.public_prototypes()
    origin = f"the test split of {Path(model.settings['data.path']).name or model.settings['data.name']}"
    source, cases = source_of(model, workdir / "model", origin, len(data.test)), review.cases()
    write_text(workdir / "report.html", review.page(source, cases, metrics, history))
    explanations = explanation_measures(review.predictor, data.test)
    stopwatch.lap("explaining")
    seconds = stopwatch.seconds | {"total": sum(stopwatch.seconds.values())}
    extras = {
        "explanations": explanations,
        "seconds": {stage: round(value, 2) for stage, value in seconds.items()},
        "resumed_at_step": monitor.resumed_at,
        "extensions": model.extensions.names(training=True),
        "best_epoch": fitted.progress.best_epoch,
        "history": history,
    }
    write_text(workdir / METRICS, json.dumps(metrics | extras, indent=1))

    shown = min(cases, key=lambda case: (case.wrong, abs(len(case.explanation.text) - 250)))
    print(f"\nThe most used of {len(prototypes)} prototypes:\n{prototypes_text(leading(prototypes))}")
    print("\nA test text, explained:")
    print(explanation_text(shown.explanation, colour=wants_colour(sys.stdout), truth=shown.truth))
    print(f"\n{metrics_text(metrics['test'], 'Test', review.confusions())}")
    print(f"\nThe model is in {workdir / 'model'}. Open {workdir / 'report.html'} to read more.")


def read_metrics(workdir: Path) -> dict[str, Any]:
    """A finished run's metrics."""
    if not (workdir / METRICS).is_file():
        raise ProtoLensError(f"{workdir} holds no finished run. Run train.py with this --workdir first.")
    try:
        metrics = json.loads((workdir / METRICS).read_bytes())
        return {"test": metrics["test"], **metrics}
    except (ValueError, KeyError, TypeError) as error:
        raise ProtoLensError(
            f"{workdir / METRICS} is damaged. Delete it and run train.py again to rewrite it."
        ) from error


# Several finished runs in one table.

_NOT_OF_THE_RESULT = (
    "distributed.",
    "data.download_dir",
    "encoder.cache_dir",
    "train.checkpoint_every",
    "train.profile",
)


def _differences(workdirs: Sequence[Path], stored: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each run, the settings and extensions in which it differs from the first."""
    runs = [
        config_of(workdir).flat() | found.get("extensions", {}) for workdir, found in zip(workdirs, stored, strict=True)
    ]
    names = [name for name in dict.fromkeys(itertools.chain(*runs)) if not name.startswith(_NOT_OF_THE_RESULT)]
    return [
        " ".join(f"{name}={run.get(name, 'built-in')}" for name in names if run.get(name) != runs[0].get(name))
        for run in runs
    ]


def comparison(
    workdirs: Sequence[Path], scores: Sequence[Mapping[str, Any]], *, stored_explanations: bool
) -> list[dict[str, Any]]:
    """One record for each run. `scores` are their metrics, on their test splits or on another table."""
    stored = [read_metrics(workdir) for workdir in workdirs]
    return [
        {
            "workdir": str(workdir),
            **found,
            "explanations": found.get("faithfulness", run.get("explanations") if stored_explanations else None),
            "seconds": run.get("seconds"),
            "resumed_at_step": run.get("resumed_at_step"),
            "differences": differences,
        }
        for workdir, found, run, differences in zip(
            workdirs, scores, stored, _differences(workdirs, stored), strict=True
        )
    ]
