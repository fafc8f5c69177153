"""Weights on disk: fetching them, our format, other projects' dialects, and class transfer."""
