"""Sets limits on input, far above real use, so that a faulty file cannot fill the memory.

docs/data.md lists them.
"""

SIDE = 16_384  # pixels, of a frame
RUNS = 2**22  # of a mask; also the length in pixels of a polygon's outline
MASK_BYTES = 8 * RUNS
FRAMES = 2**22  # of a labelled video
FILE_BYTES = 2**34
OBJECTS = 1000  # that `track` makes room for in a frame, and identities that --count keeps
DEPTH = 100  # of XML elements


def require_frame_size(width: int, height: int) -> None:
    """Raises a ValueError unless both sides of a frame are within the limits."""
    if not (1 <= width <= SIDE and 1 <= height <= SIDE):
        raise ValueError(f"the frame size is {width}x{height}, and a side must be 1 to {SIDE}")
