"""A model as a folder, and as a wheel."""
