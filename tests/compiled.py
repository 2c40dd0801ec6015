"""Ways to compile less, and to run less padding. The fixtures apply to every test."""

import functools
import os

import jax
import pytest

from protolens_jax import functional
from protolens_jax.data.devices import COMPILER_OPTIONS
from protolens_jax.data.masking import find_details
from protolens_jax.training import class_mlp

# Called plainly, a pure function would have each of its hundred operations compiled alone.
init = jax.jit(functional.init, static_argnums=0)
apply = jax.jit(functional.apply, static_argnums=0)
embed = jax.jit(functional.embed, static_argnums=0)
init_state = jax.jit(functional.init_state, static_argnums=1)

CLASS_MLP_STEP = class_mlp._step
"""The step as the product compiles it."""


def suit_tiny_models(patch):
    """Change how the work is batched, compiled and repeated, but not what it is."""
    # Score in one small shape, which the tests' few short texts nearly fill. A lone text keeps a shape of its own.
    patch.setattr("protolens_jax.inference.scorers._WINDOWS_PER_BATCH", {"cpu": 512})
    patch.setattr("protolens_jax.data.batches._FEW_TEXTS", 0)

    # This step alone runs so often that optimising it saves time.
    options = COMPILER_OPTIONS | {"xla_backend_optimization_level": 2}
    step = jax.jit(CLASS_MLP_STEP.__wrapped__, static_argnums=0, donate_argnums=1, compiler_options=options)
    patch.setattr(class_mlp, "_step", step)

    # Most models are trained on the same texts.
    patch.setattr("protolens_jax.training.grading.find_details", functools.cache(find_details))


def _shorten_the_students_training(patch):
    for name, room in {"TOKENS": 768, "WINDOWS": 128, "TEXTS": 128, "WORDS": 384}.items():
        patch.setattr(f"protolens_jax.training.student_data.{name}", room)
        patch.setattr(f"protolens_jax.training.student.{name}", room, raising=False)
    patch.setattr("protolens_jax.training.student._PASSES", 5)


@pytest.fixture(scope="session", autouse=True)
def _tiny_models():
    with pytest.MonkeyPatch.context() as patch:
        suit_tiny_models(patch)
        _shorten_the_students_training(patch)
        yield


@pytest.fixture(scope="session", autouse=True)
def _shared_compilations(common):
    """Share compiled code between the workers, and with the processes that tests start."""
    folder = str(common / "cache" / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)
