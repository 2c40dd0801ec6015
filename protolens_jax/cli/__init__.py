"""The `protolens` command, `train.py` and `eval.py`."""
