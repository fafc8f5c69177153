"""From frames to tracks: the batched predictor, the tracker, and the files that they lead to."""
