"""Times on the GPU: our ops beside torchvision's, and where a graph's time goes."""

import re
import time
from collections import Counter
from collections.abc import Callable

import torch
import torchvision
from torch.profiler import ProfilerActivity, profile

from mmvis.config.geometry import TORCHVISION
from mmvis.config.rcnn import RoiExtractorConfig, RoiLayerConfig
from mmvis.model.rcnn.rois import RoiPooler
from mmvis.ops.device import Compute
from mmvis.ops.nms import nms

Work = Callable[[], object]
Timer = Callable[[Work], float]

MATRIX = "Matrix kernels"
_GROUPS = {
    MATRIX: "xmma|nvjet|cutlass|gemm|gemv|cudnn|splitK",
    "Bias, residual, ReLU and pooling": "^activate_|^rectified_dot",
    "Folding the norms": "^fold_",
    "RoIAlign": "^roi_align_",
    "Choosing boxes": "topk|[sS]ort|^nms|^thin_|^best_|^match_boxes|^highest_ious|^random_keys",
    "Optimizer": "FusedSgd|NormTwo",
    "Sums of gradients": "Functor_add|reduce_kernel|BinaryOpListAlpha",
    "Copies and casts": "[cC]opy|Memcpy|Memset|Fill|^planes_",
    "Other small kernels": "",
}


def milliseconds(work: Work, repeats: int = 50) -> float:
    """Wall time of a call, launching included, after two to warm up."""
    for count in (2, repeats):
        _wait()
        start = time.perf_counter()
        for _ in range(count):
            work()
        _wait()
    return 1000 * (time.perf_counter() - start) / repeats


def breakdown(work: Work) -> dict[str, float]:
    """Milliseconds on the device, by kind of kernel."""
    milliseconds(work, 1)
    activity = ProfilerActivity.CUDA if torch.cuda.is_available() else ProfilerActivity.CPU
    with profile(activities=[activity], acc_events=True) as profiler:
        work()
        _wait()
    times = Counter({MATRIX: 0.0})
    for event in profiler.key_averages():
        group = next(name for name, pattern in _GROUPS.items() if re.search(pattern, event.key))
        times[group] += event.device_time_total / 1000
    return dict(times.most_common())


def device_time(work: Work) -> float:
    """The kernels' own milliseconds, which is what a call costs inside a graph."""
    return sum(breakdown(work).values())


def _wait() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def _boxes(count: int) -> torch.Tensor:
    """[8, count, 4] on a 640x360 frame, of sizes that reach every level."""
    sides = (
        16
        * 22 ** torch.rand(8, count, 1, device="cuda")
        * (0.5 + torch.rand(8, count, 2, device="cuda"))
    )
    frame = torch.tensor([640, 360], device="cuda")
    starts = torch.rand_like(sides) * (frame - sides).clamp(min=0)
    return torch.cat([starts, (starts + sides).minimum(frame)], 2)


def roi_align_times(dtype: torch.dtype, timer: Timer) -> tuple[float, float]:
    """Ours and torchvision's, forward and backward, for a step's box RoIs and mask RoIs."""
    maps = [
        torch.randn(8, 96 >> level, 160 >> level, 256, device="cuda", dtype=dtype)
        .permute(0, 3, 1, 2)
        .requires_grad_()
        for level in range(4)
    ]
    named = {str(level): features for level, features in enumerate(maps)}

    def times(count: int, bins: int) -> tuple[float, float]:
        boxes = _boxes(count)
        valid = boxes[..., 0] >= 0
        ours = RoiPooler(RoiExtractorConfig(RoiLayerConfig(bins, 2)), TORCHVISION)
        theirs = torchvision.ops.MultiScaleRoIAlign(list(named), bins, 2)

        def both_ways(pool: Callable[[], torch.Tensor]) -> None:
            with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
                pooled = pool()
            torch.autograd.grad(pooled, maps, pooled.detach())

        return (
            timer(lambda: both_ways(lambda: ours(maps, boxes, valid))),
            timer(lambda: both_ways(lambda: theirs(named, list(boxes), [(384, 640)] * 8))),
        )

    (ours_7, theirs_7), (ours_14, theirs_14) = times(128, 7), times(32, 14)
    return ours_7 + ours_14, theirs_7 + theirs_14


def nms_times(timer: Timer) -> tuple[float, float]:
    """Ours and torchvision's for a step's proposals: 8 images, 5 levels, 200 boxes by score."""
    boxes = _boxes(1000)
    grouped, order = boxes.view(8, 5, 200, 4), torch.arange(1000, device="cuda")
    valid, scores, levels = grouped[..., 0] >= 0, -order.float(), order // 200
    return (
        timer(lambda: nms(grouped, valid, 0.7)),
        timer(lambda: [torchvision.ops.batched_nms(x, scores, levels, 0.7) for x in boxes]),
    )


def main() -> None:
    if not (compute := Compute.choose("auto")).on_gpu:
        raise SystemExit("These benchmarks need a GPU.")
    print(f"{compute}, torch {torch.__version__}\n{'':44} {'mmvis':>11} {'torchvision':>11}")
    for how, timer in (("launched eagerly", milliseconds), ("on the device", device_time)):
        ops = {"RoIAlign both ways": roi_align_times(compute.dtype, timer), "NMS": nms_times(timer)}
        for name, (ours, theirs) in ops.items():
            print(f"{f'{name}, {how} (ms)':44} {ours:11.2f} {theirs:11.2f}")


if __name__ == "__main__":
    main()
