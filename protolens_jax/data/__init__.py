"""Tables, data sets, labels, splits and batches."""
