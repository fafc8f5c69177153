import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from mmvis.checkpoint.start import start_model
from mmvis.data.batch import Batch, collate
from mmvis.distributed.world import World
from mmvis.training import flat
from mmvis.training.step import StepSettings, TrainStep
from tests.support import compute_on, first_batch, on_each_device, pairs_of, tiny_config

SGD = {"_delete_": True, "type": "SGD", "lr": 0.01, "momentum": 0.9, "weight_decay": 0.1}
ADAMW = {"_delete_": True, "type": "AdamW", "lr": 0.01, "weight_decay": 0.1}


def new_step(config, device, dtype=torch.float32, graphs=True):
    return TrainStep(
        start_model(config, "abc", None),
        StepSettings.of(config),
        compute_on(device, dtype),
        World(),
        graphs=graphs,
    )


@on_each_device
@pytest.mark.parametrize("share", [1, 0.1])
def test_updates_match_a_plain_torch_loop(device, share, shapes):
    options = {"optimizer": SGD | {"backbone_lr_mult": share}}
    config = tiny_config(shapes, options | {"optimizer_config.grad_clip.max_norm": 1.0})
    model = start_model(config, "abc", None).to(device)
    step = TrainStep(copy.deepcopy(model), StepSettings.of(config), compute_on(device), World())
    heads = [own for name, own in model.named_parameters() if not name.startswith("backbone")]
    groups = [{"params": heads}, {"params": model.backbone.parameters()}]
    optimizer = torch.optim.SGD(groups, 0.01, momentum=0.9, weight_decay=0.1)
    for index, rate in enumerate([0.01, 0.02, 0.005]):
        batch = first_batch(config, index)
        report = step([batch], rate).read()
        with step.compute.backends():
            terms = model.losses(Batch(*(tensor.to(device) for tensor in batch)))
            optimizer.zero_grad()
            sum(term for name, term in terms.items() if name.startswith("loss")).backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        assert report["grad_norm"] == pytest.approx(norm.item(), rel=1e-3)
        assert norm > 1
        optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["lr"] = rate, share * rate
        optimizer.step()
    torch.testing.assert_close(step.model.state_dict(), model.state_dict(), atol=1e-5, rtol=0)


@on_each_device
@pytest.mark.parametrize("optimizer", [SGD, ADAMW, ADAMW | {"backbone_lr_mult": 0.1}])
def test_a_non_finite_update_changes_nothing(device, optimizer, shapes):
    config = tiny_config(shapes, {"optimizer": optimizer})
    step, batch = new_step(config, device), first_batch(config)
    for _ in range(2):  # as the very first step, and as a replayed one
        before = copy.deepcopy((step.flat.values.detach(), step.state()))
        mean = step.model.normalise.mean.clone()
        step.model.normalise.mean.fill_(torch.nan)
        assert step([batch], 0.001).read()["skipped"]
        torch.testing.assert_close((step.flat.values, step.state()), before, atol=0, rtol=0)

        step.model.normalise.mean.copy_(mean)
        assert not step([batch], 0.001).read()["skipped"]
        assert step.flat.values.isfinite().all()
        assert not torch.equal(step.flat.values, before[0])


@on_each_device
def test_a_bucket_is_whole_when_it_is_reported(device, monkeypatch):
    monkeypatch.setattr(flat, "_BUCKET", 100)
    layers = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(4)).to(device)
    plain, x = copy.deepcopy(layers), torch.randn(3, 8, device=device)

    def loss(model):  # One layer serves twice, and one not at all.
        return model[3](model[1](model[3](model[0](x)))).square().sum()

    ours, seen = flat.FlatParameters(layers, extra=5), {}
    ours.add_gradient_of(loss(layers), lambda i: seen.setdefault(i, ours.buckets[i].sums.clone()))
    loss(plain).backward()
    assert len(ours.buckets) == 4 and list(seen) == [2, 0, 3, 1]
    assert torch.equal(torch.cat([seen[index] for index in (3, 2, 1, 0)]), ours.sums)
    for own, theirs in zip(layers.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(own.grad, 0 * own if theirs.grad is None else theirs.grad)


@pytest.mark.gpu
def test_the_all_reduce_waits_for_each_bucket_of_a_replayed_step(shapes, monkeypatch):
    class Twins(World):  # as if another rank had the same batches
        def sum(self, tensor):
            tensor *= 2

    monkeypatch.setattr(flat, "_BUCKET", 10_000)
    config = tiny_config(shapes, {"optimizer": SGD})
    alone = new_step(config, "cuda")
    parts = (StepSettings.of(config), alone.compute, Twins(tensor_group="any"))
    paired = TrainStep(start_model(config, "abc", None), *parts, batches=2)
    assert len(paired.flat.buckets) > 5
    for index in range(6):
        batch = first_batch(config, index)
        batch = Batch(*(tensor.cuda() for tensor in batch))
        torch.cuda._sleep(50_000_000)  # An all-reduce that did not wait would come first.
        assert paired([batch], 0.002).read() == pytest.approx(alone([batch], 0.002).read(), 1e-4)
    torch.testing.assert_close(paired.flat.values, alone.flat.values, atol=1e-6, rtol=0)


@pytest.mark.gpu
def test_fp16_backs_off_from_an_overflow_and_grows_again(shapes):
    config = tiny_config(shapes)
    step, batch = new_step(config, "cuda", torch.float16), first_batch(config)
    step.loss_scale.fill_(2.0**30)
    skipped = [step([batch], 1e-5).read()["skipped"] for _ in range(25)]
    assert skipped[0] and not skipped[-1]
    assert step.loss_scale.item() == 2.0 ** (30 - sum(skipped))
    step.loss_scale.fill_(64)
    step.good_steps.fill_(1999)
    step([batch], 1e-5)
    assert step.loss_scale.item() == 128


@pytest.mark.gpu
def test_graphed_equals_eager_across_rates_canvases_and_capacities(shapes):
    config = tiny_config(shapes, {"optimizer": SGD})
    usual = [pairs_of(config).load(0, index) for index in range(3)]
    larger = tiny_config(shapes, {"data.train.img_scale": (192, 192)})
    larger = [pairs_of(larger).load(0, index) for index in range(2)]

    def crowded(pair):
        boxes = np.concatenate([pair.boxes + shift for shift in range(5)])
        lists = {name: 5 * getattr(pair, name) for name in ("labels", "masks", "matches")}
        return replace(pair, boxes=boxes, **lists)

    crowds = [[crowded(pair) for pair in pairs] for pairs in usual]
    order = [usual[0], usual[1], larger[0], crowds[0], usual[2], larger[1], crowds[1], usual[0]]
    rates = [0.002] * 4 + [0.0002] * 4
    graphed, eager = new_step(config, "cuda"), new_step(config, "cuda", graphs=False)
    for pairs, rate in zip(order, rates, strict=True):
        batch = collate(pairs, 32, torch.device("cuda", 0))
        assert graphed([batch], rate).read() == pytest.approx(eager([batch], rate).read(), rel=1e-4)
    assert len(graphed.backward.recordings) == 3
    assert len(graphed.update.recordings) == 1
    torch.testing.assert_close(graphed.flat.values, eager.flat.values, atol=1e-6, rtol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("graphs", [True, False])
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_step_never_waits_for_the_device(shapes, graphs):
    config = tiny_config(shapes)
    step = new_step(config, "cuda", torch.float16, graphs)
    batch = collate(pairs_of(config).load(0, 0), 32, torch.device("cuda", 0))
    step([batch], 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        report = step([batch], 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert report.read()["loss"] > 0
