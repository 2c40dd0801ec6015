"""The arithmetic of model formats 1 and 2, in which each prototype scores a span of its own.

The `light` and `paper` recipes and the tree head still train with it. Saved models depend on every line, so a change
belongs in a new score, beside `nearest.py`.
"""
