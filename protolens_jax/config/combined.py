"""All settings together: recipes first, then the user's own, checked against each other."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.config.old_names import OLD_NAMES, as_it_ran
from protolens_jax.config.recipes import Recipe, faults_in_recipe, layered
from protolens_jax.config.sections import (
    SECTIONS,
    AlignConfig,
    DataConfig,
    DistributedConfig,
    EncoderConfig,
    LossConfig,
    ModelConfig,
    TrainConfig,
    WindowConfig,
)
from protolens_jax.config.values import checked, flatten
from protolens_jax.errors import ProtoLensError


@dataclasses.dataclass(frozen=True)
class Config:
    """All settings. `configure` makes one from what a user gave, and `updated` changes one."""

    data: DataConfig = dataclasses.field(default_factory=DataConfig)
    encoder: EncoderConfig = dataclasses.field(default_factory=EncoderConfig)
    windows: WindowConfig = dataclasses.field(default_factory=WindowConfig)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    loss: LossConfig = dataclasses.field(default_factory=LossConfig)
    align: AlignConfig = dataclasses.field(default_factory=AlignConfig)
    train: TrainConfig = dataclasses.field(default_factory=TrainConfig)
    distributed: DistributedConfig = dataclasses.field(default_factory=DistributedConfig)

    def updated(self, *layers: Mapping[str, Any]) -> "Config":
        """A checked copy with these dotted or nested settings. Recipes go first, then the other layers in order."""
        values = layered(self.flat(), *recipes_and_own(layers))
        for name, old in OLD_NAMES.items():
            if value := values.pop(name, None):
                values |= old.translate(value, values)
        config = Config(
            **{
                section: kind(**{field.name: values[f"{section}.{field.name}"] for field in dataclasses.fields(kind)})
                for section, kind in SECTIONS.items()
            }
        )
        _check_together(config)
        return config

    def flat(self) -> dict[str, Any]:
        """The settings by dotted name."""
        return dict(flatten(dataclasses.asdict(self)))


def recipes_and_own(layers: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The checked settings of the layers that are recipes, and those of the others."""
    recipes: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for layer in layers:
        (recipes if isinstance(layer, Recipe) else own).update({n: checked(n, value) for n, value in flatten(layer)})
    return recipes, own


def stored_config(settings: Mapping[str, Any]) -> Config:
    """The config of a saved model or run."""
    return Config().updated(as_it_ran(dict(flatten(settings))))


def _check_together(config: Config) -> None:
    windows, cluster = config.windows, config.distributed
    faults = faults_in_recipe(config.flat()) | {
        f"windows.stride ({windows.stride}) must not exceed windows.length ({windows.length}), "
        "or words would be skipped.": 0 < windows.length < windows.stride,
        "model.n_prototypes must be at least 2, or 0 to choose it from the data.": config.model.n_prototypes == 1,
        "train.accumulate must not exceed train.batch_size.": config.train.accumulate > config.train.batch_size,
        "distributed.rank must be below distributed.processes.": cluster.rank >= cluster.processes,
        "distributed.coordinator needs distributed.enabled=true.": bool(cluster.coordinator) and not cluster.enabled,
        "distributed.processes needs distributed.coordinator.": cluster.processes > 1 and not cluster.coordinator,
    }
    for message, found in faults.items():
        if found:
            raise ProtoLensError(message)
