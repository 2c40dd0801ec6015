"""Work folders, checkpoints and results: what only `train.py` and `eval.py` need."""
