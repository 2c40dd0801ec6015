"""The type of a transformer's matrix products, chosen for the hardware."""

import importlib.util
from pathlib import Path

import jax

from protolens_jax.devices import on_cpu
from protolens_jax.encoders.transformer import Architecture
from protolens_jax.errors import ProtoLensError

_NARROWEST = 128
"""A narrower transformer spends its time outside the products."""


def _has_vnni() -> bool:
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "vnni" in flags.read_text()


def _against_int8(architecture: Architecture) -> str | None:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        return 'int8 needs the `fast` extra: pip install ".[fast]".'
    return None if type(architecture) is Architecture else "int8 does not take this family of transformer."


def check_dtype(dtype: str, architecture: Architecture) -> None:
    if dtype == "int8" and (problem := _against_int8(architecture)):
        raise ProtoLensError(f"{problem} The dtypes auto and float32 always work.")


def chosen_dtype(dtype: str, architecture: Architecture) -> str:
    """`encoder.dtype`, with `auto` made definite."""
    if dtype != "auto":
        return dtype
    if architecture.dim < _NARROWEST:
        return "float32"
    if not on_cpu():
        major = str(getattr(jax.local_devices()[0], "compute_capability", "")).partition(".")[0]
        return "float32" if major.isdigit() and int(major) < 8 else "bfloat16"  # NVIDIA's have it from the A100 on.
    return "int8" if _has_vnni() and not _against_int8(architecture) else "float32"
