"""The fused ops against torch's own layers in float64, gradients included."""

import pytest
import torch
import torch.nn.functional as F

from mmvis.ops.activate import activate
from mmvis.ops.convolve import alias, convolve
from mmvis.ops.fold import fold_norm
from mmvis.ops.normalise import normalise
from mmvis.ops.planes import as_planes
from mmvis.ops.rectified_dot import rectified_dot
from mmvis.ops.stem import stem
from tests.support import TOLERANCES, compute_on, on_each_device, relative_error

pytestmark = on_each_device


def leaves(tensors, device, dtypes):
    """The tensors as inputs for our op, and the same rounded values in float64 for the oracle."""
    ours = [
        x.to(device, dtype, copy=True).requires_grad_()
        for x, dtype in zip(tensors, dtypes, strict=False)
    ]
    return ours, [x.detach().cpu().double().requires_grad_() for x in ours]


def eighths(*shape, most=16):
    """Their sums and products are exact, so rounding cannot flip a ReLU."""
    values = torch.randint(-most, most + 1, shape) / 8
    return values.contiguous(memory_format=torch.channels_last) if len(shape) == 4 else values


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("shape", "residual"),
    [((3, 72, 10, 14), 2), ((2, 8, 130, 70), 1), ((1, 1032, 2, 2), 0), ((2, 6, 4, 4), 1)],
)
def test_activate(device, dtype, relu, shape, residual):
    tensors = [eighths(*shape), eighths(shape[1]) + 1 / 16]  # No sum is 0.
    if residual:
        tensors.append(eighths(*shape[:2], shape[2] // residual, shape[3] // residual))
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
@pytest.mark.parametrize(
    ("inputs", "outputs", "size", "stride", "groups", "residual", "relu"),
    [
        (16, 24, 3, 1, 1, 0, True),
        (64, 72, 1, 1, 1, 1, True),
        (8, 16, 3, 2, 1, 1, True),
        (16, 8, 1, 1, 1, 2, False),
        (16, 8, 1, 1, 1, 2, True),
        (16, 16, 3, 1, 1, 0, False),
        (16, 16, 3, 2, 4, 0, True),
        (3, 8, 7, 2, 1, 0, True),
        (8, 6, 3, 1, 1, 1, True),
    ],
)
def test_convolve(device, dtype, inputs, outputs, size, stride, groups, residual, relu):
    shape, wide = (2, outputs, 8, 12), torch.promote_types(dtype, torch.float32)
    weight = eighths(outputs, inputs // groups, size, size, most=1)
    tensors = [8 * eighths(2, inputs, 8 * stride, 12 * stride, most=1), weight]
    tensors += [eighths(outputs) + 1 / 16]
    tensors += [eighths(2, outputs, 8 // residual, 12 // residual)] if residual else []
    ours, exact = leaves(tensors, device, [dtype, wide, wide, dtype])
    expected = F.conv2d(*exact[:3], stride, size // 2, groups=groups)
    if residual:
        expected = expected + F.interpolate(exact[3], scale_factor=residual)
    expected = expected.relu() if relu else expected
    gradients = torch.randn(2, *shape).to(dtype)
    expected.backward(gradients.double().sum(0))

    with compute_on(device).backends():
        with torch.autocast(device, dtype if dtype != wide else None, enabled=dtype != wide):
            torch.full(shape, torch.nan, dtype=dtype, device=device)  # The result may lie here.
            y = convolve(*ours, relu=relu, stride=stride, groups=groups)
        torch.autograd.backward([y, alias(y)], list(gradients.to(device)))
    assert y.dtype == dtype and relative_error(y, expected) < TOLERANCES[dtype]
    for tensor, reference in zip(ours, exact, strict=True):
        assert relative_error(tensor.grad, reference.grad) < TOLERANCES[dtype]


def test_a_twin_alone_passes_its_gradient(device):
    ours, exact = leaves([eighths(1, 8, 4, 4), eighths(8, 8, 1, 1)], device, [torch.float32] * 2)
    bias = torch.full((8,), 1 / 128, device=device)
    with compute_on(device).backends():
        alias(convolve(*ours, bias, relu=True)).sum().backward()
    F.conv2d(*exact, bias.cpu().double()).relu().sum().backward()
    for tensor, reference in zip(ours, exact, strict=True):
        assert relative_error(tensor.grad, reference.grad) < TOLERANCES[torch.float32]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(3, 3, 32, 68), (1, 3, 4, 4), (2, 3, 14, 9)])
def test_stem(device, dtype, shape):
    tensors = [eighths(*shape), eighths(16, 3, 7, 7, most=2), eighths(16)]
    expected = F.max_pool2d(F.conv2d(*(x.double() for x in tensors), 2, 3).relu(), 3, 2, 1)
    with compute_on(device).backends():
        pooled = stem(*(x.to(device, dtype) for x in tensors))
    assert pooled.dtype == dtype and relative_error(pooled, expected) < TOLERANCES[dtype]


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


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(5, 136, 7, 7), (2, 8, 8, 8), (3, 16, 1, 1), (0, 8, 3, 3)])
def test_as_planes(device, dtype, shape):
    maps, gradient = torch.randn(2, *shape).to(device, dtype)
    ours = maps.to(memory_format=torch.channels_last, copy=True).requires_grad_()
    planes = as_planes(ours)
    planes.backward(gradient)
    assert planes.is_contiguous() and torch.equal(planes, maps)
    assert torch.equal(ours.grad, gradient)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(3, 100, 256), (2, 7, 264), (4, 36, 8), (2, 9, 5)])
def test_rectified_dot(device, dtype, shape):
    tensors = [eighths(*shape), eighths(shape[2]) + 1 / 16, eighths(*shape[::2])]
    ours, (x, bias, weights) = leaves(tensors, device, [dtype] * 3)
    dots, expected = rectified_dot(*ours), ((x + bias).relu() * weights[:, None]).sum(2)
    assert dots.dtype.itemsize >= 4 and relative_error(dots, expected) < TOLERANCES[dtype]
    gradient = torch.randn(shape[:2]).to(dtype).double()
    dots.backward(gradient.to(dots))
    expected.backward(gradient)
    for tensor, reference in zip(ours, (x, bias, weights), strict=True):
        assert relative_error(tensor.grad, reference.grad) < TOLERANCES[dtype]


def test_a_nan_passes_the_stem(device):
    images = torch.zeros(1, 3, 8, 8, device=device)
    images[0, 0, 0, 0] = torch.nan
    pooled = stem(images, torch.ones(8, 3, 7, 7, device=device), torch.zeros(8, device=device))
    assert pooled[0, :, 0, 0].isnan().all()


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
