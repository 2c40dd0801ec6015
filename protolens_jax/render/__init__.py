"""Explanations, prototypes and metrics for a terminal or a page, from plain data."""
