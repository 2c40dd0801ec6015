"""The pure functions, compiled. Called plainly, each of their hundred operations would be compiled by itself."""

import jax

from protolens_jax import functional

init = jax.jit(functional.init, static_argnums=0)
apply = jax.jit(functional.apply, static_argnums=0)
embed = jax.jit(functional.embed, static_argnums=0)
