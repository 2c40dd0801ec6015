"""The families, by the `model_type` in their `config.json`, and an architecture as a saved model describes it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

from protolens_jax.encoders.families import bert, distilbert, modernbert, mpnet, roberta
from protolens_jax.encoders.transformer import Architecture


class Family(Protocol):
    def architecture(self, config: Any) -> Architecture:
        """From a `transformers` config. It raises `ValueError` for a setting that it does not handle."""

    def convert(self, tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
        """The parameters of `Transformer`, from a PyTorch checkpoint's tensors."""


FAMILIES: dict[str, Family] = {
    "bert": bert, "roberta": roberta, "xlm-roberta": roberta, "mpnet": mpnet, "distilbert": distilbert,
    "modernbert": modernbert,
}  # fmt: skip
_LAYOUTS: dict[str, type[Architecture]] = {"bert": Architecture, "modernbert": modernbert.ModernArchitecture}


def describe_architecture(architecture: Architecture) -> dict[str, Any]:
    layout = next(name for name, kind in _LAYOUTS.items() if kind is type(architecture))
    return dataclasses.asdict(architecture) | {"layout": layout}


def described_architecture(description: Mapping[str, Any]) -> Architecture:
    fields = dict(description)
    return _LAYOUTS[fields.pop("layout", "bert")](**fields)
