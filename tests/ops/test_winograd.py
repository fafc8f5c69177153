import pytest
import torch
import torch.nn.functional as F

from mmvis.checkpoint.building import fresh_model
from mmvis.model.layers import fused
from mmvis.ops.winograd import transform_kernels, winograd
from tests.support import compute_on, relative_error, tiny_config


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    "shape", [(1, 8, 1, 1), (3, 16, 14, 14), (1, 8, 5, 11), (2, 8, 96, 60), (1, 4, 9, 700)]
)
def test_it_equals_a_convolution_in_float64(shape, layout):
    x = torch.randn(shape).to(memory_format=layout)
    weight = torch.randn(12, shape[1], 3, 3).to(memory_format=layout)
    ours = winograd(x, transform_kernels(weight))
    assert relative_error(ours, F.conv2d(x.double(), weight.double(), padding=1)) < 5e-6


def test_a_baked_network_uses_it_only_where_it_fits():
    model = fresh_model(tiny_config(options={"model.backbone.base_channels": 32}), "ab", None)
    for name, parameter in model.named_parameters():
        if name.endswith("norm.weight"):  # A fresh block would hide its convolutions.
            parameter.data.fill_(1)
    fast = fused(model, compute_on("cpu"))
    tiled = [x for x in fast.modules() if getattr(x, "tiled", None) is not None]
    assert len(tiled) == 6  # the last two stages, less the convolutions with a stride
    inputs = torch.randint(256, (2, 64, 96, 3), dtype=torch.uint8), torch.tensor([[96, 64]] * 2)
    for ours, plain in zip(fast.pyramid(*inputs), model.pyramid(*inputs), strict=True):
        assert relative_error(ours, plain.detach().double()) < 1e-5
