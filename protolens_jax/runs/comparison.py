"""Several finished runs in one table."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from protolens_jax.runs.opening import open_work_folder
from protolens_jax.runs.results import read_metrics

_NOT_OF_THE_RESULT = (
    "distributed.",
    "data.download_dir",
    "encoder.cache_dir",
    "train.checkpoint_every",
    "train.profile",
)


def _list_differences(workdirs: Sequence[Path], stored: Sequence[Mapping[str, Any]]) -> list[str]:
    """For each run, the settings and extensions in which it differs from the first."""
    runs = []
    for workdir, metrics in zip(workdirs, stored, strict=True):
        runs.append(open_work_folder(workdir).config().flat() | metrics.get("extensions", {}))
    names = [name for name in dict.fromkeys(itertools.chain(*runs)) if not name.startswith(_NOT_OF_THE_RESULT)]
    lines = []
    for run in runs:
        differing = [name for name in names if run.get(name) != runs[0].get(name)]
        lines.append(" ".join(f"{name}={run.get(name, 'built-in')}" for name in differing))
    return lines


def comparison(
    workdirs: Sequence[Path], scores: Sequence[Mapping[str, Any]], *, stored_explanations: bool
) -> list[dict[str, Any]]:
    """One record for each run. `scores` are their metrics, on their test splits or on another table."""
    stored = [read_metrics(workdir) for workdir in workdirs]
    differences = _list_differences(workdirs, stored)
    records = []
    for workdir, metrics, run, own_differences in zip(workdirs, scores, stored, differences, strict=True):
        of_training = run.get("explanations") if stored_explanations else None
        record = {"workdir": str(workdir), **metrics}
        record["explanations"] = metrics.get("faithfulness", of_training)
        record["seconds"] = run.get("seconds")
        record["resumed_at_step"] = run.get("resumed_at_step")
        record["differences"] = own_differences
        records.append(record)
    return records
