"""What a label is, and all that follows from that: the loss, the probabilities, the decision and the metrics."""
