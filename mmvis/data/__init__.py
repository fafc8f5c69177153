"""Annotation files, frames and training pairs. Only batch.py and pairs.py need torch."""
