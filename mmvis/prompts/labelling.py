"""Makes the masks of `convert --segment`, in a way that loses none when a run is stopped."""

import hashlib
import heapq
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import cv2
import msgspec
import numpy as np

from mmvis.base.errors import counted
from mmvis.base.files import Lines, read_json_lines
from mmvis.base.logs import progress_bar, rough_time
from mmvis.drawing.overlay import SHEET_HEIGHT, Image, outline_mask, save_image, stack, strip
from mmvis.formats.prompts import PromptedFrame
from mmvis.masks import rle
from mmvis.prompts.outlining import Outline, outline
from mmvis.prompts.protocol import Promptable
from mmvis.video.frames import read_frame

log = logging.getLogger(__name__)

PICTURE = "least_certain.jpg"
_VERSION = 1  # of the journal
_COLUMNS, _ROWS = 6, 4
_PROMPT_COLOUR, _MASK_COLOUR = (0, 200, 255), (255, 0, 255)


class _Entry(msgspec.Struct):
    """Holds one frame's masks, as a line of the journal."""

    question: str  # a digest of all that the answer depends on
    outlines: dict[int, tuple[rle.Rle, float]]


class _Uncertain(NamedTuple):
    outline: Outline
    frame: PromptedFrame
    key: int


class Labeller:
    """Serves as the `Segmenter` for one output folder. Call `finish` once that is written.

    Until then, each frame's masks are kept in a journal beside it.
    """

    def __init__(self, model: Promptable[Any], name: str, out: Path) -> None:
        self.model, self.name, self.out = model, name, out
        self.journal = out.resolve().with_name(f".{out.resolve().name}.segmented")
        self.picture: Image | None = None

    def __call__(self, frames: Sequence[PromptedFrame]) -> Iterator[dict[int, rle.Boundaries]]:
        """Yields each frame's masks by object, and draws the least certain ones at the end."""
        uncertain: dict[tuple[object, int], _Uncertain] = {}  # each object's least certain mask
        for frame, outlines in zip(frames, self._outline_all(frames), strict=True):
            for key in outlines if len(outlines) == len(frame.prompts) else ():
                one, whose = _Uncertain(outlines[key], frame, key), PurePosixPath(frame.name).parent
                uncertain[whose, key] = min(uncertain.get((whose, key), one), one, key=_confidence)
            yield {key: outline.mask for key, outline in outlines.items()}
        if uncertain:
            self.picture = _contact_sheet(
                heapq.nsmallest(_COLUMNS * _ROWS, uncertain.values(), _confidence)
            )

    def finish(self) -> Path | None:
        """Removes the journal, and returns the picture of the least certain masks, if any."""
        self.journal.unlink(missing_ok=True)
        if self.picture is None:
            return None
        save_image(self.out / PICTURE, self.picture)
        return self.out / PICTURE

    def _outline_all(self, frames: Sequence[PromptedFrame]) -> Iterator[dict[int, Outline]]:
        known = {entry.question: entry for entry in read_json_lines(self.journal, _Entry)}
        questions = [*map(self._question, frames)]
        new = len({*questions} - known.keys())
        log.info(
            "Making masks in %s%s. If this is stopped, the same command continues it.",
            counted(new, "frame"),
            f"; those of {len(frames) - new} more are known" if new < len(frames) else "",
        )
        began, done = time.monotonic(), 0
        with (
            closing(Lines(self.journal, append=True)) as journal,
            progress_bar("Making masks", new, "frame") as bar,
        ):
            journal.add("\n")  # A crash may have left half a line.
            for frame, question in zip(frames, questions, strict=True):
                if question not in known:
                    known[question] = self._answer(frame, question)
                    journal.add(msgspec.json.encode(known[question]).decode() + "\n")
                    bar.update()
                    done += 1
                    if done < new and 10 * done // new > 10 * (done - 1) // new and bar.disable:
                        left = (time.monotonic() - began) * (new / done - 1)
                        log.info("%d of %d frames, and %s to go", done, new, rough_time(left))
                masks = known[question].outlines.items()
                yield {key: Outline(rle.decode(mask), sure) for key, (mask, sure) in masks}

    def _answer(self, frame: PromptedFrame, question: str) -> _Entry:
        shape = frame.size[::-1]
        taken = np.zeros(shape, bool)
        for mask in frame.drawn.values():
            taken |= rle.to_bitmap(rle.decode(mask), *shape)
        found = outline(self.model, read_frame(frame.file, frame.size), frame.prompts, taken)
        stored = {key: (rle.encode(mask, *shape), sure) for key, (mask, sure) in found.items()}
        return _Entry(question, stored)

    def _question(self, frame: PromptedFrame) -> str:
        asked = _VERSION, self.name, frame.prompts, frame.drawn
        digest = hashlib.sha256(msgspec.json.encode(asked, enc_hook=float))
        digest.update(frame.file.read_bytes())
        return digest.hexdigest()


def _confidence(one: _Uncertain) -> float:
    return one.outline.confidence


def _contact_sheet(uncertain: list[_Uncertain]) -> Image:
    tiles = [*map(_tile, uncertain)]
    return stack([np.hstack(tiles[at : at + _COLUMNS]) for at in range(0, len(tiles), _COLUMNS)])


def _tile(one: _Uncertain) -> Image:
    """Draws a square around a mask and its prompt, with the confidence and the frame's name."""
    (mask, confidence), frame, key = one
    (width, height), (box, points) = frame.size, frame.prompts[key]
    x, y, across, down = rle.bounding_box(mask, height)
    corners = np.reshape([x, y, x + across, y + down, *(box or ()), *np.ravel(points)], (-1, 2))
    low, high = corners.min(axis=0), corners.max(axis=0)
    scale = SHEET_HEIGHT / (1.5 * (high - low).max() + 16)
    shift = SHEET_HEIGHT / 2 - scale * (low + high) / 2
    # OpenCV counts from the middle of the first pixel.
    move = np.column_stack([scale * np.eye(2), shift + (scale - 1) / 2])
    square = SHEET_HEIGHT, SHEET_HEIGHT
    bitmap = rle.to_bitmap(mask, height, width).astype(np.uint8)
    shown = rle.from_bitmap(cv2.warpAffine(bitmap, move, square, flags=cv2.INTER_NEAREST) > 0)
    image = np.asarray(cv2.warpAffine(read_frame(frame.file, frame.size), move, square), np.uint8)
    marked = (corners[2:] * scale + shift).round().astype(int).tolist()
    if box:
        cv2.rectangle(image, marked.pop(0), marked.pop(0), _PROMPT_COLOUR)
    outline_mask(image, shown, _MASK_COLOUR, 1)
    for point in marked:
        cv2.circle(image, point, 2, _PROMPT_COLOUR, cv2.FILLED)
    return strip(
        [image], f"{confidence:.2f} {str(PurePosixPath(frame.name).with_suffix(''))[-17:]}"
    )
