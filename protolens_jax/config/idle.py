"""Settings that have no effect beside the others, and the notice that a user gets for giving one."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.config.combined import Config, recipes_and_own
from protolens_jax.config.recipes import layered
from protolens_jax.config.sections import DEFAULTS
from protolens_jax.runtime.errors import ProtoLensWarning

Idle = Mapping[str, Sequence[str]]
"""Names of settings, by the end of the sentence "It has no effect ..."."""

OUTSIDE_A_RUN: Idle = {
    "outside train.py": (
        "data.name", "data.path", "data.max_test", "data.download_dir", "train.checkpoint_every", "train.profile",
        "distributed.coordinator", "distributed.processes", "distributed.rank",
    )
}  # fmt: skip


_OF_THE_PAPERS_NETWORK = [
    "model.cutoff", "loss.pull", "loss.diversity", "align.candidates", "align.clusters", "align.per_cluster",
    "align.snap",
]  # fmt: skip


def idle_settings(config: Config, *others: Idle) -> dict[str, str]:
    """Why each setting that has no effect in `config` has none. `others` are idle for reasons that lie outside it."""
    data, encoder, model = config.data, config.encoder, config.model
    rules = [
        (bool(data.path), "with data.path", ["data.download_dir"]),
        (not encoder.fine_tune, "without encoder.fine_tune", ["encoder.learning_rate", "encoder.rematerialise"]),
        (encoder.mode != "auto", f"with encoder.mode={encoder.mode}", ["encoder.max_cache_gb"]),
        (encoder.fine_tune, "with encoder.fine_tune", ["encoder.max_cache_gb"]),
        (model.span_embedding != "mean", f"with model.span_embedding={model.span_embedding}", ["encoder.max_cache_gb"]),
        (config.windows.stride > 0, "on sliding windows", ["windows.tight"]),
        (model.score == "nearest", "with model.score=nearest", _OF_THE_PAPERS_NETWORK),
        (model.score == "rms", "with model.score=rms", ["model.match_threshold", "encoder.tuned_layers"]),
        (not model.adapter, "without model.adapter", ["model.dropout"]),
        (model.head != "tree", "without model.head=tree", ["model.tree_depth"]),
        (not config.loss.gmm, "with loss.gmm=0", ["loss.sparsity", "loss.temperature"]),
        (not config.align.enabled, "without align.enabled", ["align.top", "align.threshold", "align.sharpness"]),
    ]
    reasons = {name: reason for applies, reason, names in rules if applies for name in names}
    for idle in others:
        reasons |= {name: reason for reason, names in idle.items() for name in names}
    return reasons


def configure(*layers: Mapping[str, Any], idle: Sequence[Idle] = ()) -> Config:
    """The config that a user asked for, with a notice for each of their changes to a recipe that has no effect."""
    config, (recipes, own) = Config().updated(*layers), recipes_and_own(layers)
    usual = layered(DEFAULTS, recipes, {})
    reasons = idle_settings(config, *idle)
    for name, value in own.items():
        if name in reasons and value != usual.get(name, 0):
            warnings.warn(f"The setting {name} has no effect {reasons[name]}.", ProtoLensWarning, stacklevel=4)
    return config
