"""All that is decided before the long work starts."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from protolens_jax.config.config import Config
from protolens_jax.data.splits import Examples
from protolens_jax.encoders.base import Encoder
from protolens_jax.encoders.building import training_encoder
from protolens_jax.encoders.own import fitted_encoder
from protolens_jax.encoders.top_layers import can_be_split, with_top_layers
from protolens_jax.encoders.vectors import VectorEncoder
from protolens_jax.inference.extensions import Extensions
from protolens_jax.runtime.model import Model
from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.targets import Targets
from protolens_jax.runtime.tensors import Params
from protolens_jax.text.cutter import Cutter
from protolens_jax.training.warm_start import WarmStart


@dataclasses.dataclass(frozen=True, kw_only=True)
class Setup:
    """All that is decided before the long work starts.

    Attributes:
        config: No setting in it is left to choose. With five folds it has no epochs, and `validation` is empty.
        pretrained: The transformer, or None beside an encoder of the user's own.
        reader: The network's `params["reader"]`, if the classes are moods. The transformer then has its adapter.
        student_only: With the light encoder, further rows that only its student reads.
        earlier: The model that is being updated, and `inherited` what is taken from it.
        typed: Phrases that become prototypes, each with the number of its class.
    """

    config: Config
    pretrained: Pretrained | None
    reader: Params | None
    extensions: Extensions
    train: Examples
    validation: Examples
    student_only: Examples
    classes: np.ndarray
    class_weights: np.ndarray
    targets: Targets
    earlier: Model | None
    notices: list[str]
    typed: Sequence[tuple[str, int]]
    unlabelled: Sequence[str]
    inherited: WarmStart

    @property
    def cutter(self) -> Cutter:
        return self.extensions.cutter(self.config)

    @property
    def can_tune_layers(self) -> bool:
        """Say whether the transformer's top layers may be tuned: not in an update, nor beside other training of it."""
        encoder = self.config.encoder
        is_a_plain_run = not (self.earlier or encoder.kind == "light" or encoder.fine_tune)
        return is_a_plain_run and self.pretrained is not None and can_be_split(self.pretrained)

    def with_tuned_layers(self, layers: Sequence[Params]) -> "Setup":
        """Put `layers` in place of the transformer's top ones, and record how many they are."""
        assert self.pretrained is not None
        pretrained = with_top_layers(self.pretrained, layers) if layers else self.pretrained
        config = self.config.updated({"encoder.tuned_layers": len(layers)})
        return dataclasses.replace(self, pretrained=pretrained, config=config)

    def make_encoder(self, *, progress: bool) -> Encoder:
        if self.pretrained is not None:
            source = VectorEncoder(self.cutter, self.pretrained)
            return training_encoder(self.config, source, self.train.texts, progress=progress)
        if self.earlier is not None:
            return self.earlier.encoder
        return fitted_encoder(self.extensions.encoder, self.cutter, self.train.texts)
