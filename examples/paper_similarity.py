"""The paper's model with another similarity: a Gaussian kernel of the distance, in place of the cosine.

python train.py --config=configs/quickstart.py:paper --extensions=examples/paper_similarity.py
"""

from typing import Any

import jax
import jax.numpy as jnp

from protolens_jax import ProtoLensClassifier


def gaussian(spans: jax.Array, prototypes: jax.Array) -> jax.Array:
    """Unit vectors, [B, T, D] and [K, D], to [B, T, K]. It compares both windows and spans."""
    return jnp.exp(2.0 * (spans @ prototypes.T) - 2.0)


def get_extensions() -> dict[str, Any]:
    return {"similarity": gaussian}


if __name__ == "__main__":
    texts = [f"day {day} was {mood} for us" for day in range(100) for mood in ("a real delight", "a dreadful mess")]
    model = ProtoLensClassifier(4, recipe="paper", similarity=gaussian).fit(texts, ["good", "bad"] * 100)
    print(model.explain(["What a dreadful evening"])[0])
