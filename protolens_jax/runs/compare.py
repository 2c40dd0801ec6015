"""Several finished runs in one table."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from protolens_jax.runs.results import read_metrics
from protolens_jax.runs.workdir import config_of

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
