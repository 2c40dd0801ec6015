"""The families, by the `model_type` in their `config.json`."""

from collections.abc import Mapping
from typing import Any, Protocol

from protolens_jax.encoders.families import bert, distilbert, modernbert, mpnet, roberta
from protolens_jax.runtime.architecture import Architecture


class Family(Protocol):
    def architecture(self, config: Any) -> Architecture:
        """From a `transformers` config. It raises `ValueError` for a setting that it does not handle."""

    def convert(self, tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
        """The parameters of `Transformer`, from a PyTorch checkpoint's tensors."""


FAMILIES: dict[str, Family] = {
    "bert": bert, "roberta": roberta, "xlm-roberta": roberta, "mpnet": mpnet, "distilbert": distilbert,
    "modernbert": modernbert,
}  # fmt: skip
