"""The figures in the ProtoLens paper, and our own targets."""

SETS = {"imdb": "IMDB", "amazon": "Amazon", "yelp": "Yelp", "hotel": "Hotel", "steam": "Steam"}
"""The data sets by `data.name`, in the order of the paper's columns and of each row below."""

TABLE_1 = {
    "Bag of words": (0.877, 0.830, 0.908, 0.905, 0.844),
    "MPNet": (0.846, 0.899, 0.950, 0.961, 0.913),
    "ProSeNet": (0.863, 0.875, 0.932, 0.930, 0.834),
    "ProtoryNet": (0.871, 0.890, 0.941, 0.949, 0.876),
    "ProtoLens": (0.903, 0.937, 0.962, 0.963, 0.931),
}
TABLE_2 = {
    "ProtoLens": TABLE_1["ProtoLens"],
    "Without diversity": (0.882, 0.926, 0.931, 0.947, 0.917),
    "Without alignment": (0.886, 0.927, 0.943, 0.953, 0.923),
}
PROTOTYPE_COUNTS = (10, 20, 40, 50, 100)
WINDOW_LENGTHS = (1, 3, 5, 7, 9)
"""These two are the values of its sweeps, whose results it only draws."""

TARGETS = {"large": (0.945, 0.940, 0.970, 0.975, 0.931)}
"""These are ours, for all the rows."""
