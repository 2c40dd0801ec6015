"""The networks and their losses. Arrays in, arrays out.

`paper.py` has the paper's model, in the order of its equations, and `default.py` has the default one.

In shapes, B is the texts, T the windows, D a vector's length, K the prototypes, C the classes and M the components of a
mixture. K is always the last axis, so that reductions over T and M run on whole vectors.
"""
