"""Matrix products that multiply in a chosen type and add up in float32, in the backward pass too."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

DENSE = "ni,io->no"
"""The only product that XLA runs in bfloat16 on every CPU."""


def product(equation: str, a: Array, b: Array, dtype: str) -> Array:
    """`jnp.einsum`, in which every axis belongs to two of the three arrays at least. The result is float32."""
    return jnp.einsum(equation, a, b) if dtype == "float32" else _narrow(equation, dtype, a, b)


def _multiplied(equation: str, dtype: str, a: Array, b: Array) -> Array:
    def multiplied(chosen: str, a: Array, b: Array) -> Array:
        a, b = a.astype(chosen), b.astype(chosen)
        return jnp.einsum(equation, a, b, precision="default", preferred_element_type=jnp.float32)

    on_a_cpu = functools.partial(multiplied, dtype if equation == DENSE else "float32")
    found: Array = jax.lax.platform_dependent(a, b, cpu=on_a_cpu, default=functools.partial(multiplied, dtype))
    return found


# JAX's own rule would multiply the float32 cotangent as it is, and so miss the tensor cores.
_narrow = jax.custom_vjp(_multiplied, nondiff_argnums=(0, 1))


def _forward(equation: str, dtype: str, a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
    return _multiplied(equation, dtype, a, b), (a.astype(dtype), b.astype(dtype))


def _backward(equation: str, dtype: str, factors: Any, cotangent: Array) -> tuple[Array, Array]:
    (a, b), (left, right, result) = factors, equation.replace("->", ",").split(",")
    with_cotangent = functools.partial(_multiplied, dtype=dtype, a=cotangent)
    return with_cotangent(f"{result},{right}->{left}", b=b), with_cotangent(f"{result},{left}->{right}", b=a)


_narrow.defvjp(_forward, _backward)
