"""Change a finished model's prototypes, and refit its head."""
