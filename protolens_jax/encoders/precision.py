"""The type of a transformer's matrix products."""

import importlib.util
import platform
from pathlib import Path

import jax

from protolens_jax.devices import on_cpu
from protolens_jax.encoders.transformer import Architecture
from protolens_jax.errors import ProtoLensError

_NARROWEST = 128
"""A narrower transformer spends its time outside the products."""


def has_vnni() -> bool:
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "vnni" in flags.read_text()


def _has_accelerator() -> bool:
    """Without a plug-in there is none, and JAX need not be started to say so."""
    return any(map(importlib.util.find_spec, ("jax_plugins", "libtpu"))) and not on_cpu()


def lacks_bfloat16() -> bool:
    """Whether JAX runs on one of NVIDIA's cards from before the A100, which would only emulate it."""
    if not _has_accelerator():
        return False
    major = str(getattr(jax.local_devices()[0], "compute_capability", "")).partition(".")[0]
    return major.isdigit() and int(major) < 8


def check_dtype(dtype: str, architecture: Architecture) -> None:
    if dtype == "int8" and type(architecture) is not Architecture:
        raise ProtoLensError("int8 does not take this family of transformer. The dtypes auto and float32 always work.")


def fastest_dtype(architecture: Architecture, *, int8: bool) -> str:
    """For this machine. `int8` says whether that is known, or yet to be shown, to do the encoder no harm."""
    if architecture.dim < _NARROWEST:
        return "float32"
    if _has_accelerator():
        return "float32" if lacks_bfloat16() else "bfloat16"
    fits = type(architecture) is Architecture and platform.machine().lower() in ("x86_64", "amd64")
    return "int8" if int8 and fits else "float32"
