"""The `protolens` command, `train.py` and `eval.py`.

Each command declares its flags beside its code, and reads and writes through `inputs.py` and `outputs.py`. It imports
the library inside its functions, since that takes seconds and `--help` should not wait.
"""
