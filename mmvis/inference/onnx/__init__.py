"""Writes and runs models as ONNX files. docs/weights.md describes those files."""

from importlib.util import find_spec

from mmvis.base.errors import MmvisError

FRAME, MIN_SCORE, QUERIES, NEXT_QUERIES = "frame", "min_score", "queries", "next_queries"


def require_extra(*packages: str) -> None:
    """Refuses to go on unless these packages of the onnx extra are installed."""
    if not all(map(find_spec, packages)):
        raise MmvisError("ONNX files need the onnx extra. Run: pip install 'mmvis[onnx]'")
