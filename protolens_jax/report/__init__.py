"""Prototypes, metrics and explanations for a terminal or a page, from plain data."""
