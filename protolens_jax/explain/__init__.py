"""Explanations and prototypes of a finished model, as plain data."""
