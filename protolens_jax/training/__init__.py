"""Train a model, and edit or update one. Start with `fit.py`, which runs the stages in order."""
