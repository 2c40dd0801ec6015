"""Change a finished model: edit its prototypes, refit its head, or train it further. Each makes a new model."""
