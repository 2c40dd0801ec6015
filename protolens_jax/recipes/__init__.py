"""The ways to train a model. `paper.py` is the paper's, and `default.py` stands beside it.

To add one, subclass either in a new file here, and list it in `choosing.RECIPES`.
"""
