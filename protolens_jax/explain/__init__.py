"""Explanations, prototypes and their displays."""
