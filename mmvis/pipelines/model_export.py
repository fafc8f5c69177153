"""Exports a model to an ONNX file, which is kept only if it finds what the checkpoint finds."""

import logging
from pathlib import Path

from mmvis.base.errors import MmvisError, require_extra
from mmvis.base.files import write_bytes
from mmvis.base.outputs import claim
from mmvis.inference.chosen_classes import keep_all_classes
from mmvis.inference.loading import ModelChoice
from mmvis.inference.onnx.agreement import disagreement
from mmvis.inference.onnx.network import OnnxNetwork
from mmvis.inference.predictor import Predictor
from mmvis.ops.device import Compute

log = logging.getLogger(__name__)

_MOST_BYTES = 2**31 - 2**24  # of weights: a protobuf ends at 2 GiB


def export_onnx(choice: ModelChoice, out: Path) -> None:
    """Writes a model as an ONNX file, with the settings that `mmvis track` would use."""
    require_extra("onnx", "An ONNX file", "onnx", "onnxscript", "onnxruntime")
    from mmvis.inference.onnx.tracing import trace

    network, settings = choice.network(with_faint=False)  # Other clients want none.
    if settings.precision not in ("auto", "fp32"):
        raise MmvisError("ONNX files are written in fp32. Leave the precision as it is.")
    compute = Compute.choose("fp32", on_cpu=True)
    original = Predictor(network, settings.data.test, settings.data, compute)
    if sum(x.nbytes for x in original.model.parameters()) > _MOST_BYTES:
        raise MmvisError(
            f"{choice.source} is above the 2 GB of an ONNX file. Take a smaller model."
        )
    with claim(out.parent, [out.name], "name") as files, files.writing(out.name) as draft:
        log.info("Tracing the network, which takes about a minute")
        write_bytes(draft, trace(original.model, settings).SerializeToString())
        # Generated frames hold nothing but faint guesses, of any class, so both must give those.
        buffers = keep_all_classes(original.model)
        written = OnnxNetwork(draft, {"test_cfg.detection.score_thr": 0}, buffers)
        original.model.selection = written.selection
        exported = Predictor(written, settings.data.test, settings.data, compute)
        if fault := disagreement(original, exported):
            raise MmvisError(
                f"{out} was not kept, as it disagrees with {choice.source}: {fault}. Upgrade "
                "onnxscript and onnxruntime, or track with the checkpoint."
            )
