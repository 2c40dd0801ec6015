"""Settings that would have no effect. One that is never read is refused, and one that others turn off gets a notice."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from protolens_jax.config.config import Config, sort_layers
from protolens_jax.config.settings import DEFAULTS
from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning

UnusedSettings = Mapping[str, Sequence[str]]
"""Names of settings, by the end of the sentence "It has no effect ..."."""
OUTSIDE_A_RUN: UnusedSettings = {
    "outside train.py": (
        "data.name", "data.path", "data.max_test", "data.download_dir", "train.checkpoint_every", "train.profile",
        "distributed.coordinator", "distributed.processes", "distributed.rank",
    )
}  # fmt: skip
_OF_THE_ALIGNMENT = ["align.top", "align.threshold", "align.sharpness", "align.every"]
_OF_THE_EPOCHS = ("loss.", "align.", "train.learning_rate", "train.schedule", "train.weight_decay", "train.accumulate")


def unused_settings(config: Config, *others: UnusedSettings) -> dict[str, str]:
    """Say why each setting that has no effect in `config` has none. `others` adds reasons from outside the config."""
    rules = [
        (bool(config.data.path), "with data.path", ["data.download_dir"]),
        (not config.encoder.fine_tune, "without encoder.fine_tune", ["encoder.learning_rate"]),
        (config.windows.stride > 0, "on sliding windows", ["windows.tight"]),
        (not config.model.adapter, "without model.adapter", ["model.dropout"]),
        (config.model.head != "tree", "without model.head=tree", ["model.tree_depth"]),
        (not config.loss.gmm, "with loss.gmm=0", ["loss.sparsity", "loss.temperature"]),
        (not config.align.enabled, "without align.enabled", _OF_THE_ALIGNMENT),
    ]
    reasons = {name: reason for applies, reason, names in rules if applies for name in names}
    for unused in others:
        reasons |= {name: reason for reason, names in unused.items() for name in names}
    return reasons


def _changed_settings(layers: Sequence[Mapping[str, Any]]) -> list[str]:
    """Name the settings to which the user has given another value than they would have had."""
    defaults, own = sort_layers(layers)
    usual = {**DEFAULTS, **defaults}
    return [name for name, value in own.items() if value != usual[name]]


def refuse_ignored(layers: Sequence[Mapping[str, Any]], ignored: Collection[str], trained: str) -> None:
    """Refuse the user's own changes to the `ignored` settings. `trained` names what would ignore them."""
    names = [name for name in _changed_settings(layers) if name in ignored]
    if names:
        raise ProtoLensError(
            f"{', '.join(names)} would change nothing in {trained}. "
            "docs/configuration.md lists the settings that each recipe ignores."
        )


def warn_of_unused(layers: Sequence[Mapping[str, Any]], reasons: Mapping[str, str]) -> None:
    """Give a notice for each of the user's own changes that has no effect, for one of these `reasons`."""
    for name in _changed_settings(layers):
        if name in reasons:
            warnings.warn(f"The setting {name} has no effect {reasons[name]}.", ProtoLensWarning, stacklevel=5)


def skipped_epoch_notices(config: Config) -> list[str]:
    """Name each changed setting that only the epochs read, for a model of too few rows to have any."""
    of_the_epochs = {name: value for name, value in config.flat().items() if name.startswith(_OF_THE_EPOCHS)}
    return [
        f"The setting {name} has no effect with so few rows, unless you also set train.epochs."
        for name, value in of_the_epochs.items()
        if value != DEFAULTS[name]
    ]
