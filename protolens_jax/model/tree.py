"""A decision tree over the prototypes' scores, in place of the linear head."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Tree = Mapping[str, Array]
"""For N nodes, of which 0 is the root: `prototype` [N], `threshold` [N], `children` [N, 2] and `logits` [N, C].

A score above the threshold leads to the second child. Both children of a leaf are the leaf itself.
"""


def tree_path(tree: Tree, scores: Float[Array, "B K"], *, depth: int) -> Int[Array, "B depth+1"]:
    """The nodes from the root down. A leaf that is reached early is repeated."""
    tree = {name: jnp.asarray(values) for name, values in tree.items()}

    def descend(nodes: Array, _: None) -> tuple[Array, Array]:
        tested = jnp.take_along_axis(scores, tree["prototype"][nodes, None], axis=1)[:, 0]
        return tree["children"][nodes, (tested > tree["threshold"][nodes]).astype(jnp.int32)], nodes

    return jax.lax.scan(descend, jnp.zeros(len(scores), jnp.int32), length=depth + 1)[1].T
