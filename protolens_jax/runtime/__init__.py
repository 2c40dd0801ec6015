"""Load, cut, encode, match, decide and explain, in NumPy and ONNX Runtime. Of the package it imports only `text`."""
