"""Ways to compile less. Called plainly, a pure function would have each of its hundred operations compiled alone."""

import jax

from protolens_jax import functional

init = jax.jit(functional.init, static_argnums=0)
apply = jax.jit(functional.apply, static_argnums=0)
embed = jax.jit(functional.embed, static_argnums=0)


def use_small_batches(patch):
    """Score in one small shape, which the tests' few short texts nearly fill. A lone text keeps a shape of its own."""
    patch.setattr("protolens_jax.inference.scorers._WINDOWS_PER_BATCH", {"cpu": 512})
    patch.setattr("protolens_jax.data.batches._FEW_TEXTS", 0)
