"""A folder from `mmvis track` as a source. Its rows go into the store, and its masks stay."""

import hashlib
import logging
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from mmvis.base.errors import MmvisError, listing
from mmvis.base.files import read_utf8
from mmvis.base.paths import TABLE, VIDEO_TABLE
from mmvis.base.prefetch import prefetch
from mmvis.base.tables import read_rows, unguarded
from mmvis.editor.document import ALL, Document, Object
from mmvis.editor.rows import ROW, Origin, Rows
from mmvis.editor.sources.base import Documents, Source, Video, with_progress
from mmvis.inference.batch.finding import fingerprint
from mmvis.inference.batch.record import JOINS, RECORD, read_record
from mmvis.measures.places import PLACES, read_places
from mmvis.tracked.masks import SavedMasks
from mmvis.tracked.recordings import Recording, Recordings
from mmvis.tracked.table import read_table
from mmvis.tracked.videos import BOX, CENTROID, SCORE, TrackedVideo, results_file, tracked_videos
from mmvis.video.footage import Footage, find_footage

log = logging.getLogger(__name__)

_Joins = dict[int, list[int]]  # by track: the frames in which its identity is in doubt


def open_tracks(folder: Path, moved: Path | None) -> Source:
    """`moved` is the footage, or a folder that holds it, if that is not where it was."""
    recordings = Recordings(folder)
    found = _located(recordings, folder, moved)
    listed = read_record(folder).videos if (folder / RECORD).is_file() else []
    originals = {video.title: video.fingerprint for video in listed}
    stamp, masks = _fingerprint_and_masks(folder / TABLE, results_file(recordings, folder))

    def find(title: str) -> Footage | None:
        footage = found[title].footage(found[title].rate)
        if footage and title in originals and fingerprint(footage) != originals[title]:
            raise MmvisError(f"{footage.path} has changed since it was tracked. Put it back.")
        return footage

    def fill(documents: Documents) -> None:
        places = read_places(folder / PLACES if (folder / PLACES).is_file() else {})
        joins = _joins(folder / JOINS)
        # The store's own precision halves the memory, but must hold any area exactly.
        dtype = "f4" if all(prod(video.size()) <= 2**24 for video in videos) else "f8"
        tracked = tracked_videos(recordings, folder, ("area", "orientation"), masks, dtype)
        for video in with_progress(tracked, len(found)):
            if video.title not in found:
                raise MmvisError(f"{folder / VIDEO_TABLE} lacks {video.title}. Restore the file.")
            documents(video.title).set_places(places.of(video.title))
            _fill(documents(video.title), video, joins[video.title], folder)

    videos = [Video(x, f"{stamp} {found[x].size}", partial(find, x), found[x]) for x in found]
    return Source("tracks", folder, videos, fill, masks, moved)


def _located(recordings: Recordings, folder: Path, moved: Path | None) -> dict[str, Recording]:
    """By title, each with its size. In release 0.1.0, only the table is sure to name them all."""
    titles = dict.fromkeys(recordings.titles)
    if not recordings.listed:
        titles |= {rows.video: None for rows in read_table(folder / TABLE, ())}
    if not titles:
        raise MmvisError(f"{folder} does not list any tracked video. Run mmvis track again.")
    elsewhere = find_footage(moved) if moved else []
    found = {x: recordings[x].among(elsewhere, x, len(titles) == 1) for x in titles}
    for title, recording in found.items():
        if not recording.size and (footage := recording.footage()):
            found[title] = replace(recording, size=footage.size)
    if lost := [title for title, recording in found.items() if not recording.size]:
        raise MmvisError(
            f"{folder} does not say where the footage of {listing(lost)} is. Give it, or a folder "
            "that holds it, as --frames."
        )
    if drawn := [title for title, recording in found.items() if recording.is_overlay]:
        log.warning(
            "The footage of %s is not known, so the page shows its overlay, with the old tracks "
            "drawn in. Give the footage as --frames.",
            listing(drawn),
        )
    return found


def _fill(document: Document, video: TrackedVideo, joins: _Joins, folder: Path) -> None:
    table, frames = video.rows, video.recording.frames or ALL
    positions, rest = np.divmod(table.frames - frames.start, frames.step)
    if (strays := (rest != 0) | (positions < 0) | (positions >= len(frames))).any():
        raise MmvisError(
            f"{folder / TABLE}: frame {table.frames[strays.argmax()]} of {video.title} is not "
            f"among those that {VIDEO_TABLE} says were tracked. Restore the files."
        )
    times = np.full(positions.max(initial=-1) + 1, np.nan)
    times[positions] = table.times
    document.store.set_note(f"times {document.video}", times.astype("<f8").tobytes())

    def rows_of(track: int) -> Rows:
        span = spans[track]
        rows, values = np.zeros(span.stop - span.start, ROW), table.values[span]
        doubtful = np.isin(table.frames[span], joins[track])
        rows["frame"] = positions[span]
        rows["origin"] = np.where(doubtful, Origin.JOINED, Origin.TRACKED)
        rows["box"], rows["centre"] = np.nan_to_num(values[:, BOX]), values[:, CENTROID]
        rows["score"], rows["orientation"] = values[:, SCORE], values[:, SCORE + 2]
        rows["area"] = np.nan_to_num(values[:, SCORE + 1])
        if video.masks:
            rows["shape"] = -video.masks[track].addresses
        return rows

    spans = dict(video.spans())
    for track, rows in zip(spans, prefetch(rows_of, spans, threads=1), strict=True):
        if video.masks:
            document.counts(rows[0])  # Masks of another size are refused now.
        document.set_object(track, Object(table.classes[track]))
        document.set_rows(track, ALL, rows)


def _joins(table: Path) -> dict[str, _Joins]:
    """By title. The track that a join's may have been swapped with is in doubt too."""
    joins = defaultdict[str, _Joins](lambda: defaultdict(list))
    rows = (
        read_rows(table, ("video", "frame", "track"), ("other_track",)) if table.is_file() else ()
    )
    try:
        for title, frame, *tracks in rows:
            for track in filter(str.strip, tracks):
                joins[unguarded(title)][int(track)].append(int(frame))
    except ValueError:
        raise MmvisError(f"{table} has text in place of a frame or a track. Mend it.") from None
    return joins


def _fingerprint_and_masks(table: Path, results: Path | None) -> tuple[str, SavedMasks | None]:
    """Hashing frees the interpreter lock, and so runs beside the reading and the parsing."""
    with ThreadPoolExecutor(1) as thread, table.open("rb") as file:
        content = thread.submit(read_utf8, results) if results else None
        digest = hashlib.file_digest(file, "sha1")
        if not (results and content):
            return digest.hexdigest(), None
        masks = thread.submit(SavedMasks, results, content.result())
        digest.update(content.result())
        return digest.hexdigest(), masks.result()
