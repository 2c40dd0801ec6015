"""What an encoder's inputs may be wrapped in on their way to the network."""

from typing import NamedTuple

from jaxtyping import Array, Float


class WithContext(NamedTuple):
    """Window embeddings, and for each window the sum of its tokens' states in a pass over the whole text."""

    inputs: Float[Array, "B T D"]
    context: Float[Array, "B T D"]


class Embedded(NamedTuple):
    """Windows that are unit vectors in the prototypes' space already."""

    vectors: Float[Array, "B T D"]
