"""Choose what predicts with a model: the runtime where it can, and otherwise JAX, with any parts of a user's own."""
