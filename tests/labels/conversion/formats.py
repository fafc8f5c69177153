"""Random labelled videos, and writers of each tool's format that share no code with mmvis."""

import json
from dataclasses import dataclass
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from PIL import Image
from pycocotools import mask as coco

CLASSES = ["souris grisée", "rat & co"]


@dataclass
class Video:
    name: str
    ids: np.ndarray  # [frames, height, width]; object n has the class CLASSES[n % 2]
    labelled: list[int]

    def masks(self, frame):
        ids = self.ids[frame]
        return {int(n): ids == n for n in np.unique(ids) if n}


def random_videos(seed, sparse=False):
    rng, videos = np.random.default_rng(seed), []
    for name in ("clip 2", "été_10"):
        frames, height, width = rng.integers(4, 13), *rng.integers(2, 9, 2)
        ids = rng.integers(0, 4, (frames, height, width)).repeat(3, 1).repeat(2, 2)
        ids[0, 0, :3] = 1, 2, 3
        ids[1][ids[1] == 2] = 0  # One object vanishes,
        ids[2] = 0  # and then all do.
        videos.append(Video(name, ids, list(range(0, frames, 2 if sparse else 1))))
    return videos


def expected(videos):
    """As `read_back` gives it: each frame's grey level, and each track's class and bitmaps."""
    return {
        video.name: (
            [grey(frame) for frame in video.labelled],
            sorted((CLASSES[n % 2], (video.ids[video.labelled] == n).tolist()) for n in (1, 2, 3)),
        )
        for video in videos
    }


def read_back(out):
    content, found = json.loads((out / "labels.json").read_text()), {}
    names = {category["id"]: category["name"] for category in content["categories"]}
    for video in content["videos"]:
        empty, tracks = np.zeros((video["height"], video["width"]), bool), []
        for track in content["annotations"]:
            if track["video_id"] == video["id"] and not track["iscrowd"]:
                masks = track["segmentations"]
                assert track["bboxes"] == [m and coco.toBbox(m).tolist() for m in masks]
                assert track["areas"] == [m and coco.area(m) for m in masks]
                bitmaps = [(coco.decode(m) > 0 if m else empty).tolist() for m in masks]
                tracks.append((names[track["category_id"]], bitmaps))
        images = (Image.open(out / "frames" / name).convert("L") for name in video["file_names"])
        levels = [round(np.mean(image) / 20) * 20 for image in images]
        found[video["file_names"][0].split("/")[0]] = levels, sorted(tracks)
    return found


def grey(frame):
    """A frame's level tells its number."""
    return 20 * frame


def frames_of(video):
    return [np.full((*ids.shape, 3), grey(t), np.uint8) for t, ids in enumerate(video.ids)]


def save(path, array, palette=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(array)
    if palette:
        image.putpalette(np.random.default_rng(0).integers(256, size=768).tolist())
    image.save(path)


def write_frames(video, folder, pattern):
    for t, frame in enumerate(frames_of(video)):
        save(folder / pattern.format(t), frame)


def compressed(bitmap):
    return coco.encode(np.asfortranarray(bitmap, np.uint8))["counts"].decode()


def box_of(bitmap):
    rows, columns = bitmap.nonzero()
    return int(columns.min()), int(rows.min()), int(columns.max() + 1), int(rows.max() + 1)


def runs(flat):
    bounds = np.flatnonzero(np.diff(flat, prepend=False))
    return np.diff([0, *bounds, len(flat)]).tolist()


def write_meta(videos, root):
    objects = {str(n): {"category": CLASSES[n % 2]} for n in (1, 2, 3)}
    meta = {"videos": {video.name: {"objects": objects} for video in videos}}
    (root / "meta.json").write_text(json.dumps(meta))


def youtube_vos(videos, root):
    for video in videos:
        write_frames(video, root / "JPEGImages" / video.name, "{:05d}.png")
        for t in video.labelled:
            ids = video.ids[t].astype(np.uint8)
            ids[-1, -1] = ids[-1, -1] or 255  # void
            save(root / "Annotations" / video.name / f"{t:05d}.png", ids, palette=True)
    write_meta(videos, root)


def sam2(videos, root):
    for video in videos:
        write_frames(video, root / "frames" / video.name, "{}.jpg")
        for t in video.labelled:
            for n in (1, 2, 3):
                bitmap = (video.ids[t] == n).astype(np.uint8) * n
                save(root / "out" / video.name / f"{n:03d}" / f"{t}.png", bitmap, palette=True)
    write_meta(videos, root)


def mots_png(videos, root):
    for video in videos:
        write_frames(video, root / video.name / "images", "frame_{:06d}.png")
        for t in video.labelled:
            ids = video.ids[t]
            values = np.where(ids > 0, 1000 * (ids % 2 + 1) + ids, 10000 * (t == 0))
            save(root / video.name / f"instances/frame_{t:06d}.png", values.astype(np.uint16))
        (root / video.name / "instances/labels.txt").write_text("\n".join(CLASSES))


def mots_text(videos, root):
    for video in videos:
        write_frames(video, root / "images" / video.name, "{:06d}.jpg")
        lines = [
            "{} {} {} {} {} {}".format(t, 2000 + n, n % 2 + 1, *mask.shape, compressed(mask))
            for t in video.labelled
            for n, mask in video.masks(t).items()
        ]
        (root / f"{video.name}.txt").write_text("\n".join(lines))
    (root / "labels.txt").write_text("\n".join(CLASSES))


def cvat_task(video, id_=1):
    frames, height, width = video.ids.shape
    labels = "".join(f"<label><name>{escape(name)}</name></label>" for name in CLASSES)
    step = video.labelled[1]
    return (
        f"<task><id>{id_}</id><name>{video.name}</name><size>{len(video.labelled)}</size>\n"
        f"<start_frame>0</start_frame><stop_frame>{frames - 1}</stop_frame>\n"
        f"<frame_filter>{f'step={step}' * (step > 1)}</frame_filter><labels>{labels}</labels>\n"
        f"<original_size><width>{width}</width><height>{height}</height></original_size></task>"
    )


def cvat_tracks(video, task=1, offset=0):
    text = ""
    for n in (1, 2, 3):
        text += f'<track id="{n - 1}" label={quoteattr(CLASSES[n % 2])} task_id="{task}">\n'
        for t in video.labelled:
            shown = (video.ids[t] == n).any()
            mask = video.ids[t if shown else 0] == n  # An absent object still has geometry.
            rows, columns = mask.nonzero()
            box = mask[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
            text += (
                f'<mask frame="{t + offset}" outside="{int(not shown)}" top="{rows.min()}" '
                f'left="{columns.min()}" width="{box.shape[1]}" height="{box.shape[0]}" '
                f'rle="{", ".join(map(str, runs(box.ravel())))}"></mask>\n'
            )
        text += "</track>\n"
    return text


def cvat_xml(meta, tracks):
    head = '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>'
    return f"{head}\n<meta>{meta}</meta>\n{tracks}</annotations>"


def cvat(videos, root):
    for video in videos:
        write_frames(video, root / video.name / "images", "frame_{:06d}.png")
        text = cvat_xml(cvat_task(video), cvat_tracks(video))
        (root / video.name / "annotations.xml").write_text(text)


def cvat_project(videos, root):
    tasks, tracks, offset = "", "", 0
    for id_, video in enumerate(videos, 7):
        write_frames(video, root / "images" / video.name, "img{}.png")
        tasks, tracks = tasks + cvat_task(video, id_), tracks + cvat_tracks(video, id_, offset)
        offset += len(video.ids)
    meta = f"<project><tasks>{tasks}</tasks></project>"
    (root / "annotations.xml").write_text(cvat_xml(meta, tracks))


def coco_content(videos, cvat_style):
    images, annotations = [], []
    for number, video in enumerate(videos):
        for t in reversed(video.labelled):
            height, width = video.ids[t].shape
            image = {"id": len(images), "width": width, "height": height}
            image["file_name"] = f"{video.name}/{t}.png"
            images.append(image if cvat_style else image | {"video_id": number, "frame_id": t})
            for n, mask in video.masks(t).items():
                record = {"id": len(annotations), "image_id": image["id"], "category_id": n % 2 + 5}
                record["segmentation"] = {"size": mask.shape, "counts": runs(mask.ravel("F"))}
                extra = {"iscrowd": 1, "attributes": {"track_id": n - 1}}
                annotations.append(record | (extra if cvat_style else {"instance_id": n}))
    categories = [{"id": id_, "name": name} for id_, name in enumerate(CLASSES, 5)]
    return {"images": images, "annotations": annotations, "categories": categories}


def cvat_coco(videos, root):
    for video in videos:
        write_frames(video, root / "images/default" / video.name, "{}.png")
    (root / "annotations").mkdir()
    content = coco_content(videos, cvat_style=True)
    (root / "annotations/instances_default.json").write_text(json.dumps(content))


def mmtracking(videos, root):
    for video in videos:
        write_frames(video, root / "JPEGImages" / video.name, "{}.png")
    (root / "ann.json").write_text(json.dumps(coco_content(videos, cvat_style=False)))
