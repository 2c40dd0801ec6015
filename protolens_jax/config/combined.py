"""All settings together: recipes first, then the user's own, checked against each other."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.config.recipes import Recipe, layered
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
from protolens_jax.runtime.errors import ProtoLensError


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

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Config":
        """From all the settings by dotted name, as a model holds them. They are not checked."""
        return cls(
            **{
                name: kind(**{field.name: settings[f"{name}.{field.name}"] for field in dataclasses.fields(kind)})
                for name, kind in SECTIONS.items()
            }
        )

    def updated(self, *layers: Mapping[str, Any]) -> "Config":
        """A checked copy with these dotted or nested settings. Recipes go first, then the other layers in order."""
        config = Config.of(layered(self.flat(), *recipes_and_own(layers)))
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


def _check_together(config: Config) -> None:
    windows, cluster, encoder, model = config.windows, config.distributed, config.encoder, config.model
    literal, contextual, nearest = (
        model.span_embedding == "literal",
        model.span_embedding == "contextual",
        model.score == "nearest",
    )
    faults = {
        "model.means=mlp and model.signed=false are the paper's, and need model.score=rms.": nearest
        and (model.means != "peaks" or not model.signed),
        "The light recipe's student cannot learn from literal or contextual spans.": encoder.kind == "light"
        and (literal or contextual),
        "model.span_embedding=literal cannot take windows.short.": literal and windows.short > 0,
        "encoder.mode=cached needs a frozen transformer.": encoder.mode == "cached" and encoder.fine_tune,
        "model.span_embedding=literal needs model.score=rms and a transformer that is not cached.": literal
        and (encoder.mode == "cached" or nearest),
        "model.span_embedding=contextual needs model.score=rms and a frozen transformer that does not stream.": (
            contextual and (encoder.fine_tune or encoder.mode == "streaming" or nearest)
        ),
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
