"""The files of `mmvis track`. Each is written as the frames come, and is usable at any moment."""
