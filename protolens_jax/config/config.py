"""All settings together: defaults first, then the user's own, checked against each other."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from protolens_jax.config.settings import (
    LONGEST_CLAUSE,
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
from protolens_jax.config.values import check_setting, flatten
from protolens_jax.runtime.errors import ProtoLensError


class Defaults(dict[str, Any]):
    """Settings that lie beneath the user's own, in whatever order the two are given. A recipe's are such."""


def sort_layers(layers: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Check every setting. Give those of the layers that are `Defaults`, and those of the others."""
    defaults: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for layer in layers:
        group = defaults if isinstance(layer, Defaults) else own
        for name, value in flatten(layer):
            group[name] = check_setting(name, value)
    return defaults, own


def _stack_layers(base: Mapping[str, Any], defaults: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    settings = {**base, **defaults}
    if own.get("model.span_embedding") == "contextual":  # No other score reads a span's embedding.
        settings["model.score"] = "rms"
    if "windows.length" in defaults:  # A recipe's window grows to hold the user's stride.
        settings["windows.length"] = max(settings["windows.length"], own.get("windows.stride", 0))
    return {**settings, **own}


def refuse_first_fault(faults: Mapping[str, bool]) -> None:
    """Raise the first of these messages whose condition holds."""
    for message, holds in faults.items():
        if holds:
            raise ProtoLensError(message)


@dataclasses.dataclass(frozen=True)
class Config:
    """All settings. `recipes.choosing.configure` makes one from what a user gave, and `updated` changes one."""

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
        """Build a config from every setting by its dotted name, as a model holds them. They are not checked."""
        sections = {}
        for name, section in SECTIONS.items():
            values = {field.name: settings[f"{name}.{field.name}"] for field in dataclasses.fields(section)}
            sections[name] = section(**values)
        return cls(**sections)

    def updated(self, *layers: Mapping[str, Any]) -> "Config":
        """A checked copy with these dotted or nested settings. `Defaults` go first, then the other layers in order."""
        defaults, own = sort_layers(layers)
        config = Config.of(_stack_layers(self.flat(), defaults, own))
        _check_together(config)
        return config

    def flat(self) -> dict[str, Any]:
        """The settings by dotted name."""
        return dict(flatten(dataclasses.asdict(self)))


def _check_together(config: Config) -> None:
    """Refuse settings that contradict each other in any recipe."""
    encoder = config.encoder
    windows = config.windows
    cluster = config.distributed
    is_literal = config.model.span_embedding == "literal"
    is_contextual = config.model.span_embedding == "contextual"
    refuse_first_fault(
        {
            "The light recipe's student cannot learn from literal or contextual spans.": (
                encoder.kind == "light" and (is_literal or is_contextual)
            ),
            "model.span_embedding=literal cannot take windows.short.": is_literal and windows.short > 0,
            "encoder.mode=cached needs a frozen transformer.": encoder.mode == "cached" and encoder.fine_tune,
            "model.span_embedding=literal needs a transformer that is not cached.": (
                is_literal and encoder.mode == "cached"
            ),
            "model.span_embedding=contextual needs a frozen transformer that does not stream.": (
                is_contextual and (encoder.fine_tune or encoder.mode == "streaming")
            ),
            f"windows.stride ({windows.stride}) must not exceed windows.length ({windows.length}), "
            "or words would be skipped.": 0 < windows.length < windows.stride,
            f"windows.length must be at most {LONGEST_CLAUSE}, unless windows.stride is set.": (
                windows.length > LONGEST_CLAUSE and not windows.stride
            ),
            "model.n_prototypes must be at least 2, or 0 to choose it from the data.": config.model.n_prototypes == 1,
            "train.accumulate must not exceed train.batch_size.": config.train.accumulate > config.train.batch_size,
            "distributed.rank must be below distributed.processes.": cluster.rank >= cluster.processes,
            "distributed.coordinator needs distributed.enabled=true.": (
                bool(cluster.coordinator) and not cluster.enabled
            ),
            "distributed.processes needs distributed.coordinator.": cluster.processes > 1 and not cluster.coordinator,
        }
    )
