"""The type of a transformer's matrix products."""

import importlib.util
import platform
from pathlib import Path

from protolens_jax.runtime.pretrained import Pretrained
from protolens_jax.runtime.transformer import Architecture

_NARROWEST = 128
"""A narrower transformer spends its time outside the matrix products, so it gains nothing from a narrow type."""


def has_vnni() -> bool:
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "vnni" in flags.read_text()


def has_bfloat16_products() -> bool:
    """Say whether JAX's device multiplies faster in bfloat16 than in float32."""
    if has_accelerator():
        return not lacks_bfloat16()
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "bf16" in flags.read_text()


def has_accelerator() -> bool:
    """Say whether JAX has a GPU or a TPU. Without a plug-in there is none, and JAX need not be imported."""
    plug_ins = map(importlib.util.find_spec, ("jax_plugins", "libtpu"))
    return any(plug_ins) and not importlib.import_module("protolens_jax.data.devices").on_cpu()


def needs_jax(encoder: Pretrained) -> bool:
    """Say whether JAX must run the transformer. Otherwise ONNX Runtime does, with nothing to compile."""
    return (
        not encoder.architecture.has_graph
        or encoder.dtype == "bfloat16"
        or (encoder.dtype == "float32" and has_accelerator())
    )


def lacks_bfloat16() -> bool:
    """Whether JAX runs on one of NVIDIA's cards from before the A100, which would only emulate it."""
    if not has_accelerator():
        return False
    import jax

    capability = str(getattr(jax.local_devices()[0], "compute_capability", ""))
    major = capability.partition(".")[0]
    return major.isdigit() and int(major) < 8


def fastest_dtype(architecture: Architecture, *, int8: bool) -> str:
    """Choose the fastest type on this machine. `int8` says whether that type may be chosen."""
    if architecture.dim < _NARROWEST:
        return "float32"
    if has_accelerator():
        return "float32" if lacks_bfloat16() else "bfloat16"
    return fastest_onnx_dtype(architecture) if int8 else "float32"


def fastest_onnx_dtype(architecture: Architecture) -> str:
    """Choose the fastest type for ONNX Runtime, which uses the CPU alone."""
    fits = architecture.has_graph and platform.machine().lower() in ("x86_64", "amd64")
    return "int8" if fits else "float32"
