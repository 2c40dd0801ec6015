"""What a finished run leaves in its work folder, and prints."""

import json
import sys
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
from protolens_jax.report.metrics_text import metrics_text
from protolens_jax.report.model_text import prototypes_text
from protolens_jax.report.terminal import wants_colour
from protolens_jax.runs.monitor import WorkdirMonitor
from protolens_jax.runtime.display import leading
from protolens_jax.runtime.errors import ProtoLensError
from protolens_jax.runtime.terminal import explanation_text
from protolens_jax.storage.models import save_model
from protolens_jax.training.calibration import validation_metrics
from protolens_jax.training.fitted import Fitted

METRICS = "metrics.json"


def write_results(workdir: Path, fitted: Fitted, data: Dataset, logits: np.ndarray, monitor: WorkdirMonitor) -> None:
    """The model, the report and, last because it marks the run as done, `METRICS`. `logits` are the test split's."""
    model = fitted.model
    history = fitted.progress.history
    stopwatch = monitor.stopwatch
    save_model(model, workdir / "model")
    metrics = {"validation": validation_metrics(model), "test": metrics_of(model, logits, data.test)}
    review = ScoredExamples(predictor_of(model), data.test, logits)
    prototypes = model.public_prototypes()
    origin = f"the test split of {Path(model.settings['data.path']).name or model.settings['data.name']}"
    source = source_of(model, workdir / "model", origin, len(data.test))
    cases = review.cases()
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
