"""Measure a finished model: its mistakes, and whether its explanations hold."""
