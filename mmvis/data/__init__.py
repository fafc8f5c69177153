"""Makes training samples: pairs and clips of frames, their augmentation, and batches."""
