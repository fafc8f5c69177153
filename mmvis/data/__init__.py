"""Annotation files, frames and training pairs. Reading annotations and frames needs no torch."""
