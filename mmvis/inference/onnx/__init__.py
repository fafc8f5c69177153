"""Writes and runs models as ONNX files. docs/weights.md describes those files."""

FRAME, MIN_SCORE, QUERIES, NEXT_QUERIES = "frame", "min_score", "queries", "next_queries"
