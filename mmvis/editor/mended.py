"""Writes mended tracks as a new folder like the one that `mmvis track` wrote, and measures them."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError, counted
from mmvis.base.files import atomic_write, read_text, write_bytes, write_json
from mmvis.base.logs import kept_warnings, quiet
from mmvis.base.names import as_text
from mmvis.base.paths import RESULTS, TABLE, VIDEO_LIST, VIDEO_TABLE
from mmvis.base.tables import cell, marked, to_csv, unguarded
from mmvis.editor.document import ALL, Snapshot
from mmvis.editor.outputs import Written, command, drafting, next_folder
from mmvis.editor.project import Project
from mmvis.editor.rows import by_tracking, present
from mmvis.inference.outputs.table import HEADER
from mmvis.measures import PER_TRACK, measure
from mmvis.measures.places import PLACES, VERSION, Places, PlacesFile

Videos = dict[int, Snapshot]

_COLUMNS = ("frame", "score", "box", "centre", "area", "orientation")


def save_mended(project: Project) -> Written:
    if project.source.kind != "tracks":
        raise MmvisError("Only a folder from mmvis track has tracks to save. Export the labels.")
    folder, original = next_folder(project.out, "mended"), project.source.path
    videos = {id_: _as_tracked(project.document(id_).snapshot()) for id_ in project.videos}
    titled = {project.video(id_).title: found for id_, found in videos.items()}
    counts = {title: len(found.tracks) for title, found in titled.items()}
    with drafting(folder) as (draft, _), quiet(), kept_warnings() as warnings:
        with atomic_write(draft / TABLE) as file:
            file.write(marked(HEADER, [*_classes(videos), *titled]).encode())
            for id_, found in videos.items():
                file.writelines(line.encode() for line in _lines(project, id_, found))
        if (original / VIDEO_TABLE).is_file():
            write_bytes(draft / VIDEO_TABLE, _recounted(original / VIDEO_TABLE, counts))
        if (original / VIDEO_LIST).is_file():
            _write_results(project, videos, draft)
        if drawn := {title: x.places for title, x in titled.items() if x.places != Places()}:
            write_json(draft / PLACES, PlacesFile(version=VERSION, videos=drawn))
        write_bytes(draft / PER_TRACK, to_csv(measure(draft, zones={}).tracks))
        measure(draft, out=draft / "measures")
    commands = [
        ("Measure again, with other settings", command("measure", folder, "--max-gap", 3)),
        ("Draw the mended tracks as a video", command("show", folder, *_frames_flag(project))),
    ]
    summary = counted(sum(counts.values()), "track")
    return Written(as_text(folder), summary, commands, list(dict.fromkeys(warnings)))


def _frames_flag(project: Project) -> list[object]:
    """For footage that the new folder cannot name."""
    recordings = [video.recording for video in project.videos.values()]
    overlays = any(x and x.is_overlay for x in recordings) and project.source.path / "overlays"
    return ["--frames", place] if (place := project.source.frames or overlays) else []


def _as_tracked(found: Snapshot) -> Snapshot:
    """A table has no row where an object is absent."""
    kept = {key: x[present(x) | by_tracking(x)] for key, x in found.tracks.items()}
    return found._replace(tracks={number: rows for number, rows in kept.items() if len(rows)})


def _classes(videos: Videos) -> list[str]:
    return list(dict.fromkeys(one.category for x in videos.values() for one in x.objects.values()))


def _numbers(project: Project, id_: int) -> range:
    recording = project.video(id_).recording
    return (recording and recording.frames) or ALL


def _lines(project: Project, id_: int, found: Snapshot) -> Iterator[str]:
    if not (tracks := found.tracks):
        return
    rows = np.concatenate(list(tracks.values()))
    owners = np.repeat(list(tracks), list(map(len, tracks.values())))
    title, numbers = cell(project.video(id_).title), _numbers(project, id_)
    times = _times(project, id_, np.unique(rows["frame"]))
    classes = {key: cell(one.category) for key, one in found.objects.items()}
    order = np.argsort(rows["frame"], kind="stable")
    for part in np.array_split(order, len(order) // 2**16 + 1):
        columns = (rows[name][part].tolist() for name in _COLUMNS)
        for track, frame, score, box, centre, area, angle in zip(
            owners[part].tolist(), *columns, strict=True
        ):
            place = "{:.1f},{:.1f},{:.1f},{:.1f}".format(*box)
            shape = "{:.2f},{:.2f},{},{:.1f}".format(*centre, area, angle) if area else ",,0,"
            start = f"{title},{numbers[frame]},{times[frame]},{track},{classes[track]}"
            yield f"{start},{score:.4f},{place},{shape}\n"


def _times(project: Project, id_: int, frames: NDArray[np.int32]) -> dict[int, str]:
    """The original table's. A frame that had no row there has the footage's."""
    stated = np.frombuffer(project.store.note(f"times {id_}") or b"", "<f8")
    if len(stated) and np.isnan(stated).all():
        return dict.fromkeys(frames.tolist(), "")
    times = {}
    for frame in frames.tolist():
        is_stated = frame < len(stated) and not np.isnan(stated[frame])
        time = stated[frame] if is_stated else project.frames(id_).time(frame)
        times[frame] = "" if time is None else f"{time:.4f}"
    return times


def _recounted(table: Path, counts: dict[str, int]) -> bytes:
    text = read_text(table)
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    header, *rows = filter(any, csv.reader(io.StringIO(text), delimiter=delimiter))
    header = [name.strip() for name in header]
    for row in rows:
        if "tracks" in header and (title := unguarded(row[header.index("video")])) in counts:
            row[header.index("tracks")] = str(counts[title])
    csv.writer(written := io.StringIO(), lineterminator="\n").writerows([header, *rows])
    return marked(written.getvalue(), [text]).encode()


def _write_results(project: Project, videos: Videos, draft: Path) -> None:
    """A class that the user has added gets the next id."""
    listed = msgspec.json.decode(read_text(project.source.path / VIDEO_LIST))
    ids = {category["name"]: category["id"] for category in listed["categories"]}
    for name in _classes(videos):
        ids.setdefault(name, max(ids.values(), default=0) + 1)
    listed["categories"] = [{"id": id_, "name": name} for name, id_ in ids.items()]
    write_bytes(draft / VIDEO_LIST, msgspec.json.encode(listed))
    with atomic_write(draft / RESULTS) as file:
        records = (x for id_ in videos for x in _records(project, id_, videos[id_], ids))
        file.write(b"[")
        file.writelines(b"," * bool(at) + msgspec.json.encode(x) for at, x in enumerate(records))
        file.write(b"]")


def _records(
    project: Project, id_: int, found: Snapshot, ids: dict[str, int]
) -> Iterator[dict[str, object]]:
    """None, unless every row of the video has a mask."""
    document, tracks, numbers = project.document(id_), found.tracks, _numbers(project, id_)
    recording, size = project.video(id_).recording, document.size()[::-1]
    if (
        not recording
        or recording.id is None
        or not all(rows["shape"].all() for rows in tracks.values())
    ):
        return
    for number, rows in tracks.items():
        masks = list[object]([None]) * (numbers[-1] + 1)
        for row in rows:
            masks[numbers[row["frame"]]] = {"size": size, "counts": document.counts(row)}
        yield {
            "video_id": recording.id,
            "category_id": ids[found.objects[number].category],
            "score": round(float(rows["score"].mean()), 4),
            "segmentations": masks,
        }
