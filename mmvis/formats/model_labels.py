"""Reads a folder of tracks as labels, so that a model's masks can be trained on or exported."""

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.formats.clips import Clip, Options, Source
from mmvis.formats.tracks_folder import open_tracks
from mmvis.masks import rle
from mmvis.video.footage import FrameFolder


def read_tracks_as_labels(source: Source, options: Options) -> list[Clip]:
    """Makes a clip of each tracked video. The folder knows its footage and its frames' numbers."""
    folder, clips = open_tracks(source.path, options.frames), []
    for title, video in folder.items():
        footage = folder.footage(title)
        numbers = np.unique(video.columns["frame"]) if video.frames is None else video.frames
        clip = Clip(footage.name, source, footage.size, numbers.tolist(), video.info.classes)
        clip.known_footage, clip.first_frame = footage, 0
        if isinstance(footage, FrameFolder):
            files = dict(zip(footage.numbers, footage.files, strict=True))
            clip.files = {number: files[number] for number in numbers.tolist()}
        video.require_masks()
        for number, found in zip(clip.frames, video.detections(numbers), strict=True):
            for track, mask in zip(found.track_ids(), found.masks, strict=True):
                clip.add(track, video.class_of(track), number, rle.decode(mask), track)
        for instance in clip.instances.values():
            instance.model_labelled = True
        clips.append(clip)
    if not any(clip.instances for clip in clips):
        raise MmvisError(
            f"{source} has no tracks to convert. For fainter detections, track again with "
            "--min-score 0.05 --restart."
        )
    return clips
