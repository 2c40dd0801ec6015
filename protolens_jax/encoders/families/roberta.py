"""RoBERTa and XLM-R: BERT, with positions that start after the padding token's number."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from protolens_jax.encoders.families import bert
from protolens_jax.runtime.architecture import Architecture


def architecture(config: Any) -> Architecture:
    return dataclasses.replace(bert.architecture(config), position_offset=config.pad_token_id + 1)


def convert(tensors: Mapping[str, Any], layers: int) -> dict[str, Any]:
    return bert.convert(tensors, layers, "roberta.")
