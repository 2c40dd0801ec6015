"""What an encoder's inputs may be wrapped in on their way to the network."""

from typing import Any, NamedTuple

from jaxtyping import Array, Float, Int


class WithOdds(NamedTuple):
    """An encoder's inputs, and how far each window's words lean towards each class."""

    inputs: Any
    odds: Float[Array, "B T C"]


class WithContext(NamedTuple):
    """Window embeddings, and for each window the sum of its tokens' states in a pass over the whole text."""

    inputs: Float[Array, "B T D"]
    context: Float[Array, "B T D"]


class Shifted(NamedTuple):
    """Word numbers, and what to add to each word's vector."""

    ids: Int[Array, "B L"]
    shift: Float[Array, "B L D"] | float = 0.0


class Embedded(NamedTuple):
    """Windows that are unit vectors in the prototypes' space already."""

    vectors: Float[Array, "B T D"]
