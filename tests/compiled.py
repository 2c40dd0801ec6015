"""Ways to compile less. Called plainly, a pure function would have each of its hundred operations compiled alone."""

import functools
import os

import jax
import pytest

from protolens_jax import functional
from protolens_jax.training import class_mlp

init = jax.jit(functional.init, static_argnums=0)
apply = jax.jit(functional.apply, static_argnums=0)
embed = jax.jit(functional.embed, static_argnums=0)


def use_small_batches(patch):
    """Score in one small shape, which the tests' few short texts nearly fill. A lone text keeps a shape of its own."""
    patch.setattr("protolens_jax.inference.scorers._WINDOWS_PER_BATCH", {"cpu": 512})
    patch.setattr("protolens_jax.data.batches._FEW_TEXTS", 0)


@pytest.fixture(scope="session", autouse=True)
def _shared_compilations(common):
    """Share compiled code between the workers, and with the processes that tests start."""
    folder = str(common / "cache" / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(scope="session", autouse=True)
def _small_batches():
    """Batches have fixed shapes, of which the tests' few short windows would fill only a part."""
    with pytest.MonkeyPatch.context() as patch:
        use_small_batches(patch)
        for name, room in {"TOKENS": 768, "WINDOWS": 128, "TEXTS": 128, "WORDS": 384}.items():
            patch.setattr(f"protolens_jax.training.student_data.{name}", room)
            patch.setattr(f"protolens_jax.training.student.{name}", room, raising=False)
        patch.setattr("protolens_jax.training.student._PASSES", 5)
        yield


@functools.cache
def _optimised_step():
    options = {"xla_backend_optimization_level": 2}
    return jax.jit(class_mlp._step.__wrapped__, static_argnums=(0, 1), donate_argnums=2, compiler_options=options)


@pytest.fixture(scope="module")
def optimised_class_mlp():
    """In a file that trains many folds, the class MLP's step runs so often that optimising it saves time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(class_mlp, "_step", _optimised_step())
        yield
