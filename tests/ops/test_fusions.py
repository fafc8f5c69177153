"""The fused ops against torch's own layers in float64, gradients included."""

import pytest
import torch
import torch.nn.functional as F

from mmvis.ops.activate import activate, activate_and_pool
from mmvis.ops.fold import fold_norm
from mmvis.ops.normalise import normalise
from tests.support import TOLERANCES, on_each_device, relative_error

pytestmark = on_each_device


def leaves(tensors, device, dtypes):
    """The tensors as inputs for our op, and the same rounded values in float64 for the oracle."""
    ours = [
        x.to(device, dtype, copy=True).requires_grad_()
        for x, dtype in zip(tensors, dtypes, strict=False)
    ]
    return ours, [x.detach().cpu().double().requires_grad_() for x in ours]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("shape", "residual"),
    [((3, 72, 10, 14), 2), ((2, 8, 130, 70), 1), ((1, 1032, 2, 2), 0), ((2, 6, 4, 4), 1)],
)
def test_activate(device, dtype, relu, shape, residual):
    def values(*shape):  # Their sums are exact and never 0, so rounding cannot flip a ReLU.
        return torch.randint(-16, 16, shape) / 8

    tensors = [
        values(*shape).contiguous(memory_format=torch.channels_last),
        values(shape[1]) + 1 / 16,
    ]
    if residual:
        tensors.append(values(*shape[:2], shape[2] // residual, shape[3] // residual))
    ours, exact = leaves(tensors, device, [dtype, torch.promote_types(dtype, torch.float32), dtype])
    y = activate(ours[0].clone(), *ours[1:], relu=relu)
    expected = exact[0] + exact[1].view(-1, 1, 1)
    if residual:
        expected = expected + exact[2].repeat_interleave(residual, 2).repeat_interleave(residual, 3)
    expected = expected.relu() if relu else expected
    assert torch.equal(y.cpu().double(), expected)

    gradient = torch.randn(shape).to(dtype)
    y.backward(gradient.to(device))
    expected.backward(gradient.double())
    for tensor, reference in zip(ours, exact, strict=True):
        assert relative_error(tensor.grad, reference.grad) < TOLERANCES[dtype]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(3, 16, 12, 34), (2, 8, 7, 9), (1, 8, 1, 1)])
def test_activate_and_pool(device, dtype, shape):
    x, bias = torch.randint(-16, 16, shape) / 8, torch.randint(-16, 16, shape[1:2]) / 8
    x[0, 0, 0, 0] = torch.nan
    expected = F.max_pool2d((x + bias.view(-1, 1, 1)).relu(), 3, 2, 1)
    x = x.to(device, dtype, memory_format=torch.channels_last, copy=True)
    pooled = activate_and_pool(x, bias.to(device, torch.promote_types(dtype, torch.float32)))
    torch.testing.assert_close(pooled.cpu().float(), expected, atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("to_rgb", [False, True])
def test_normalise(device, dtype, to_rgb):
    images = torch.randint(256, (2, 19, 30, 3), dtype=torch.uint8)
    sizes, (mean, std) = torch.tensor([(30, 7), (11, 19)]), 50 + 70 * torch.rand(2, 3)
    expected = torch.zeros(2, 3, 19, 30).double()
    for image, (width, height), target in zip(images, sizes, expected, strict=True):
        pixels = image[:height, :width, [2, 1, 0] if to_rgb else [0, 1, 2]].double()
        target[:, :height, :width] = ((pixels - mean) / std).permute(2, 0, 1)
    with torch.autocast(device, dtype if dtype.itemsize == 2 else None, dtype.itemsize == 2):
        ours = normalise(*(x.to(device) for x in (images, sizes, mean, std)), to_rgb)
    assert ours.is_contiguous(memory_format=torch.channels_last)
    assert relative_error(ours, expected) < TOLERANCES[dtype]


def test_a_nan_passes_the_relu(device):
    x = torch.full((1, 8, 1, 1), torch.nan, device=device)
    assert activate(x, torch.zeros(8, device=device), relu=True).isnan().all()


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(5, 3, 7, 7), (16, 70, 3, 3), (9, 4, 1, 1)])
def test_fold_norm(device, dtype, shape):
    wide, count = torch.promote_types(dtype, torch.float32), shape[0]
    tensors = [torch.randn(shape), *torch.randn(3, count), torch.rand(count)]
    ours, exact = leaves(tensors, device, [wide] * 5)
    with torch.autocast(device, dtype if dtype != wide else None, enabled=dtype != wide):
        weight, bias = fold_norm(*ours[:3], *(x.detach() for x in ours[3:]), 0.1)
    assert weight.dtype == (dtype if device == "cuda" else wide)

    x = torch.randn(2, shape[1], 9, 9).double()
    y = F.conv2d(x, weight.cpu().double(), bias.cpu().double())
    statistics = (t.detach() for t in exact[3:])
    expected = F.batch_norm(F.conv2d(x, exact[0]), *statistics, *exact[1:3], eps=0.1)
    assert relative_error(y, expected) < TOLERANCES[dtype]
    gradient = torch.randn_like(y)
    y.backward(gradient)
    expected.backward(gradient)
    for tensor, reference in zip(ours[:3], exact[:3], strict=True):
        assert relative_error(tensor.grad, reference.grad) < TOLERANCES[dtype]
