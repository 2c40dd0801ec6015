"""Matrix products that multiply in a chosen type and add up in float32, in the backward pass too."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

DENSE = "ni,io->no"
"""The only product that XLA runs in bfloat16 on every CPU."""


def product(equation: str, a: Array, b: Array, dtype: str) -> Array:
    """Compute `jnp.einsum` with products in `dtype` and sums in float32, in the backward pass too.

    Every axis must belong to at least two of the three arrays.
    """
    return jnp.einsum(equation, a, b) if dtype == "float32" else _narrow(equation, dtype, a, b)


def _multiply(equation: str, dtype: str, a: Array, b: Array) -> Array:
    def multiply_in(chosen: str, a: Array, b: Array) -> Array:
        factors = a.astype(chosen), b.astype(chosen)
        return jnp.einsum(equation, *factors, precision="default", preferred_element_type=jnp.float32)

    on_a_cpu = functools.partial(multiply_in, dtype if equation == DENSE else "float32")
    found: Array = jax.lax.platform_dependent(a, b, cpu=on_a_cpu, default=functools.partial(multiply_in, dtype))
    return found


# JAX's own rule would multiply the float32 cotangent as it is, and so miss the tensor cores.
_narrow = jax.custom_vjp(_multiply, nondiff_argnums=(0, 1))


def _forward(equation: str, dtype: str, a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
    return _multiply(equation, dtype, a, b), (a.astype(dtype), b.astype(dtype))


def _backward(equation: str, dtype: str, factors: Any, cotangent: Array) -> tuple[Array, Array]:
    a, b = factors
    left, right, result = equation.replace("->", ",").split(",")
    gradient_of_a = _multiply(f"{result},{right}->{left}", dtype, cotangent, b)
    gradient_of_b = _multiply(f"{result},{left}->{right}", dtype, cotangent, a)
    return gradient_of_a, gradient_of_b


_narrow.defvjp(_forward, _backward)
