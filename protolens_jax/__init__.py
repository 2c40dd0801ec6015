"""ProtoLens: a text classifier whose explanation is its computation."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from protolens_jax.runtime.errors import ProtoLensError, ProtoLensWarning

if TYPE_CHECKING:
    from protolens_jax.estimator import ProtoLensClassifier, ProtoLensRegressor
    from protolens_jax.runtime.explanation import Explanation
    from protolens_jax.runtime.records import Evidence, KeyWord, Prototype, Question, Reason, Span
    from protolens_jax.summary.summary import summarise

# JAX would otherwise claim three quarters of a GPU's memory at its first use, and leave none for a second process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

__version__ = "0.1.0"
__all__ = [
    "Evidence",
    "Explanation",
    "KeyWord",
    "ProtoLensClassifier",
    "ProtoLensError",
    "ProtoLensRegressor",
    "ProtoLensWarning",
    "Prototype",
    "Question",
    "Reason",
    "Span",
    "summarise",
]

# Imported on first use, so that `protolens --help` does not wait for JAX.
_HOMES = {
    "ProtoLensClassifier": "estimator",
    "ProtoLensRegressor": "estimator",
    "Evidence": "runtime.records",
    "Explanation": "runtime.explanation",
    "KeyWord": "runtime.records",
    "Question": "runtime.records",
    "Reason": "runtime.records",
    "Span": "runtime.records",
    "Prototype": "runtime.records",
    "summarise": "summary.summary",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
