"""The ways to train a model. `paper.py` is the paper's, `default.py` stands beside it, and `large.py` builds on that.

To add one, subclass either in a new file here, and list it in `choosing.RECIPES`.
"""
