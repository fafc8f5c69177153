"""Random CVAT projects, exported by the rules of CVAT's dataset_manager. Shares no code with mmvis.

As on the server, a task counts its own frames from 0, and a track is its key frames. A frame's
colour tells its task and its number in the video. An object is one pixel.
"""

import json
from dataclasses import dataclass
from itertools import count

import numpy as np
from PIL import Image
from pycocotools import mask as coco

from tests.labels.conversion.formats import cvat_xml, runs, save
from tests.support import write_video

HEIGHT, WIDTH = 8, 16


@dataclass
class Task:
    id: int
    subset: str
    start: int
    step: int
    size: int
    deleted: set
    tracks: list  # each {key frame: outside}
    shapes: list  # the frames of shapes that were drawn without a track

    @property
    def name(self):
        return f"cage {self.id}"

    def in_video(self, frame):
        return self.start + frame * self.step

    def picture(self, number):
        return np.full((HEIGHT, WIDTH, 3), (20 * self.id, 6 * number, 20 * self.id), np.uint8)

    def pixel(self, row, frame):
        return row, (frame + self.id) % WIDTH

    def interpolated(self, track):
        """(frame, outside, keyframe): each frame while it is visible, and each key frame."""
        keys, visible = {f: out for f, out in track.items() if f not in self.deleted}, False
        for frame in range(self.size):
            visible = not keys[frame] if frame in keys else visible
            if frame not in self.deleted and (visible or frame in keys):
                yield frame, not visible, frame in keys

    def objects(self):
        """Each object's frames. Its place in this list is its row of pixels."""
        tracks = [[f for f, outside, _ in self.interpolated(t) if not outside] for t in self.tracks]
        return tracks + [[frame] if frame not in self.deleted else [] for frame in self.shapes]


def random_project(seed, tasks=None, subsets=("", "Train", "default", "val")):
    """Ordered as the server orders them: by subset, then by id."""
    rng, project = np.random.default_rng(seed), []
    for id_ in rng.permutation(np.arange(1, 12))[: tasks or rng.integers(2, 6)].tolist():
        start, step, size = rng.choice([0, 0, 1, 7]), rng.choice([1, 1, 2, 3]), rng.integers(3, 11)
        first, *others = rng.permutation(size).tolist()
        tracks = [{first: False}]
        for _ in range(rng.integers(3)):
            keys = sorted(rng.permutation(size)[: rng.integers(1, 5)].tolist())
            tracks.append({key: bool(n and rng.integers(2)) for n, key in enumerate(keys)})
        deleted, shapes = set(others[: rng.integers(3)]), rng.integers(size, size=rng.integers(3))
        numbers = int(start), int(step), int(size)
        project.append(Task(id_, str(rng.choice(subsets)), *numbers, deleted, tracks, [*shapes]))
    return sorted(project, key=lambda task: (task.subset, task.id))


def offsets(project):
    return {
        task.id: sum(t.start + t.step * t.size for t in project[:n] if t.subset == task.subset)
        for n, task in enumerate(project)
    }


def subset_folder(task, project):
    return task.subset or (
        "default_1" if any(t.subset == "default" for t in project) else "default"
    )


LABELS = "<labels><label><name>fly</name></label></labels>"
SIZE = f"<original_size><width>{WIDTH}</width><height>{HEIGHT}</height></original_size>"


def task_meta(task, from_video=True, labels=""):
    return (
        f"<task><id>{task.id}</id><name>{task.name}</name><size>{task.size}</size>"
        f"<subset>{task.subset or 'default'}</subset><start_frame>{task.start}</start_frame>"
        f"<stop_frame>{task.in_video(task.size - 1)}</stop_frame>"
        f"<frame_filter>{f'step={task.step}' * (task.step > 1)}</frame_filter>"
        f"{labels}{SIZE * from_video}</task>"
    )


def tracks_xml(project, whole_project):
    def shape(task, row, frame, outside):
        y, x = task.pixel(row, frame)
        return (
            f'<mask frame="{task.in_video(frame) + offset[task.id]}" outside="{int(outside)}" '
            f'rle="0, 1" left="{x}" top="{y}" width="1" height="1"/>'
        )

    def track(task, shapes):
        place = f' task_id="{task.id}" subset="{subset_folder(task, project)}"' * whole_project
        return f'<track id="{next(ids)}" label="fly"{place}>{"".join(shapes)}</track>\n'

    offset, ids, text = offsets(project), count(), ""
    for task in project:
        for row, keys in enumerate(task.tracks):
            text += track(task, (shape(task, row, f, out) for f, out, _ in task.interpolated(keys)))
    for task in project:
        for row, frame in enumerate(task.shapes, len(task.tracks)):
            # The server compares the project's frame number with the task's own last frame.
            ends = task.in_video(frame + 1) + offset[task.id] < task.in_video(task.size - 1)
            if frame not in task.deleted:
                end = [shape(task, row, frame + 1, True)] if ends else []
                text += track(task, [shape(task, row, frame, False), *end])
    return text


def kept_frames(task):
    return [frame for frame in range(task.size) if frame not in task.deleted]


def export_project(project, root):
    subsets = "\n".join(subset or "default" for subset in {task.subset for task in project})
    tasks = "".join(map(task_meta, project))
    meta = f"<project><tasks>{tasks}</tasks><subsets>{subsets}</subsets>{LABELS}</project>"
    (root / "annotations.xml").write_text(cvat_xml(meta, tracks_xml(project, True)))


def export_task(task, root, from_video=True):
    meta = task_meta(task, from_video, LABELS)
    (root / "annotations.xml").write_text(cvat_xml(meta, tracks_xml([task], False)))


def frame_files(project):
    """(task, frame, name)"""
    offset = offsets(project)
    for task in project:
        for frame in kept_frames(task):
            yield task, frame, f"frame_{task.in_video(frame) + offset[task.id]:06d}.PNG"


def export_images(project, root, by_subset=True):
    for task, frame, name in frame_files(project):
        folder = root / "images" / (subset_folder(task, project) if by_subset else "")
        save(folder / name, task.picture(task.in_video(frame)))


def export_coco(project, root):
    """Of one subset. Tracks count from 0 in each task."""
    images, records = [], []
    for task, frame, name in frame_files(project):
        images.append({"id": len(images) + 1, "file_name": name, "width": WIDTH, "height": HEIGHT})
        for row, keys in enumerate(task.tracks):
            for _, _, key in (s for s in task.interpolated(keys) if s[:2] == (frame, False)):
                bitmap = np.zeros((HEIGHT, WIDTH), bool)
                bitmap[task.pixel(row, frame)] = True
                mask = {"size": bitmap.shape, "counts": runs(bitmap.ravel("F"))}
                attributes = {"occluded": False, "track_id": row, "keyframe": key}
                record = {"id": len(records), "image_id": len(images), "category_id": 1}
                records.append(record | {"segmentation": mask, "attributes": attributes})
    classes = [{"id": 1, "name": "fly"}, {"id": 2, "name": "bee"}]
    path = root / "annotations/instances_default.json"
    path.parent.mkdir()
    path.write_text(json.dumps({"images": images, "annotations": records, "categories": classes}))
    return path


def write_videos(project, root):
    for task in project:
        length = task.in_video(task.size) + 1
        write_video(root / f"{task.name}.mkv", [task.picture(number) for number in range(length)])


def truth(project):
    """By task: its objects, each as (the frame's number in the video, y, x) of every mask."""
    return {
        task.id: sorted(
            [(task.in_video(frame), *task.pixel(row, frame)) for frame in frames]
            for row, frames in enumerate(task.objects())
            if frames
        )
        for task in project
    }


def read_back(out):
    """As `truth` gives it, and each task's frames. Both are told by the frames' colours."""
    content, objects, frames = json.loads((out / "labels.json").read_text()), {}, {}
    for video in content["videos"]:
        pictures = [np.asarray(Image.open(out / "frames" / name)) for name in video["file_names"]]
        (task,) = {round(picture[0, 0, 0] / 20) for picture in pictures}
        frames[task] = [round(picture[0, 0, 1] / 6) for picture in pictures]
        objects[task] = sorted(
            [
                (number, *pixel)
                for number, mask in zip(frames[task], track["segmentations"], strict=True)
                for pixel in (np.argwhere(coco.decode(mask)).tolist() if mask else [])
            ]
            for track in content["annotations"]
            if track["video_id"] == video["id"]
        )
    return objects, frames
