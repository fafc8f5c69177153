"""Notes what a video was measured with, and what is doubtful in it, and words the method."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmvis import __version__
from mmvis.base.errors import counted, listing
from mmvis.base.groups import quantiles
from mmvis.measures import social
from mmvis.measures.behaviour import Behaviour
from mmvis.measures.method import Method
from mmvis.measures.scene import Scene
from mmvis.measures.stillness import COMPARED_SECONDS

_LEAST_FOUND, _MOST_NOISE = 0.9, 0.1  # of the video; of the body's length
_JUMP = 4  # times the track's fast steps, and at least a body length


def values_used(behaviour: Behaviour) -> dict[str, Any]:
    """Returns the values that a video's defaults came to, as method.json has them."""
    scene, paths = behaviour.scene, behaviour.scene.paths
    tracks = {"body_length": paths.body_lengths * scene.pixel, "noise": paths.noise * scene.pixel}
    if "freezing" in behaviour.bouts:
        tracks["freezing_change"] = behaviour.freezing_limits
    return {
        "max_gap": paths.max_gap,
        "stride": paths.stride,
        "pixel_aspect": scene.aspect,
        "track": paths.ids.tolist(),
        **{name: [float(f"{x:.4g}") for x in values] for name, values in tracks.items()},
    }


def doubts_of(scene: Scene) -> list[str]:
    """Lists what may have spoilt a video's measures, beside the warnings."""
    paths, info, doubts = scene.paths, scene.video.info, []
    if not len(paths.ids):
        return [f"{scene.title}: it has no tracks."]

    def moment(row: int) -> str:
        return f"{paths.clock[row]:.1f} s" if paths.is_timed else f"frame {paths.frames[row]}"

    if info.joins:
        joins = (f"track {join.track} at frame {join.frame}" for join in info.joins)
        doubts.append(
            f"Identities may be swapped, the likeliest first: {listing(joins)}. Look at those "
            "frames in the overlay, or in the editor (mmvis label), which can correct a swap."
        )
    start, end = scene.windows[0].edges
    frames = int(((scene.clock.clock >= start) & (scene.clock.clock < end)).sum())
    found = np.bincount(paths.owners, scene.is_measured & (paths.sources >= 0)) / max(frames, 1)
    if rare := [
        f"{paths.ids[x]} ({found[x]:.0%})" for x in found.argsort() if 0 < found[x] < _LEAST_FOUND
    ]:
        doubts.append(
            f"{counted(len(rare), 'track is', 'tracks are')} found in under {_LEAST_FOUND:.0%} of "
            f"the frames, so totals are too low: {listing(rare)}."
        )
    every = 1 + len(paths.owners) // 500_000
    fast = quantiles(paths.owners[::every], paths.lengths[::every], 0.99, len(paths.ids))
    limits = np.maximum(_JUMP * fast, paths.body_lengths)[paths.owners]
    (jumps,) = np.nonzero((paths.lengths > limits) & scene.is_measured)
    if len(jumps := jumps[paths.lengths[jumps].argsort()[::-1]]):
        places = (
            f"track {paths.ids[paths.owners[row]]} at {moment(row)}" for row in jumps.tolist()
        )
        doubts.append(f"Tracks jump, as they do if they change animals: {listing(places)}.")
    if len(noisy := paths.ids[paths.noise > _MOST_NOISE * paths.body_lengths]):
        doubts.append(
            f"The noise of these tracks is over {_MOST_NOISE:.0%} of the body's length, which "
            f"hides small movements: {listing(noisy)}."
        )
    return [f"{scene.title or 'The table'}: {doubt}" for doubt in doubts]


def paragraph(method: Method, videos: Sequence[dict[str, Any]], unit: str, has_zones: bool) -> str:
    """Words the method for a paper, from the `values_used` of all the videos."""

    def spread(name: str, factor: float = 1) -> str | None:
        values = np.concatenate([[], *(np.ravel(video.get(name, [])) for video in videos)]) * factor
        if not len(values := values[~np.isnan(values)]):
            return None
        low, high = f"{values.min():.3g}", f"{values.max():.3g}"
        return low if low == high else f"{low} to {high}"

    sentences = [
        f"Positions were the centroids of the animals' masks, measured with mmvis {__version__}."
    ]
    if method.smooth is None:
        sentences.append(
            f"Each track's positional noise was estimated from the track itself ({spread('noise')} "
            f"{unit}). Its path was simplified by the time-synchronised Douglas-Peucker algorithm, "
            "with a tolerance of twice that noise at rest and less in motion, and the corners were "
            "then fitted to all positions by weighted least squares."
        )
        if has_zones:
            sentences.append(
                "An entry or a crossing had to clear the border by more than the noise."
            )
    elif method.smooth > 1:
        sentences.append(f"They were smoothed by a moving average over {method.smooth} frames.")
    else:
        sentences.append("They were not smoothed.")
    if (gap := spread("max_gap")) not in ("0", None):
        sentences.append(f"Gaps of up to {gap} frames were bridged by straight lines.")
    sentences.append("Frames that stayed missing counted as neither movement nor rest.")
    if length := spread("body_length"):
        sentences.append(
            f"An animal was immobile while it moved at no more than {method.immobile_speed:g} body "
            f"lengths a second for at least {method.min_bout:g} s (body length: {length} {unit})."
        )
    if change := spread("freezing_change", 100):
        sentences.append(
            f"An immobile animal was freezing while no more than {change}% of its mask changed in "
            f"{COMPARED_SECONDS:g} s, for at least {method.min_bout:g} s. Two animals were in "
            f"contact while the gap between their masks was at most {method.contact_gap:g} body "
            f"lengths or {social.LEAST_GAP:g} pixel, and partings of up to "
            f"{social.PARTING_SECONDS:g} s did not end a contact."
        )
    return " ".join(sentences)
