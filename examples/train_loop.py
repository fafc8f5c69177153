"""Trains a model by a plain PyTorch loop, to read and to copy.

python examples/train_loop.py CONFIG OUT.pth [KEY=VALUE ...]

It takes the same batches and rates as `mmvis train`, on one device and in fp32. It leaves out
CUDA graphs, gradient accumulation, hooks, the average of the weights, validation and resuming.
"""

import sys
from pathlib import Path

import msgspec
import torch

from mmvis import load_config
from mmvis.checkpoint import native
from mmvis.checkpoint.start import start_model, starting_weights
from mmvis.config import Config
from mmvis.config.loader import parse_option
from mmvis.data.videos import class_names
from mmvis.training.mixing import open_training_sets
from mmvis.training.optimizers import Optimizer
from mmvis.training.plan import Plan
from mmvis.training.schedule import learning_rate
from mmvis.training.setup import new_sampler
from mmvis.training.terms import with_total


def train(config: Config, out: Path) -> list[float]:
    """Trains the config's model, saves it to a new file `out`, and returns each step's loss."""
    if out.exists():
        raise FileExistsError(out)
    seed = config.seed or 0
    config = msgspec.structs.replace(config, seed=seed)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    datasets = open_training_sets(config.data.train)
    model = start_model(config, class_names(datasets), starting_weights(config)).to(device).train()
    sampler = new_sampler(datasets, config.data, seed, model.geometry)
    optimizer = Optimizer(model, config.optimizer)  # `.inner` is the one from torch.optim
    plan = Plan(config.total_epochs, len(sampler), 1, config.max_steps)

    losses = []
    for at in plan.steps(native.Progress()):
        batch = sampler.collate(sampler.load(at.epoch, at.batch))
        batch = type(batch)(*(tensor.to(device) for tensor in batch))
        loss = with_total(model.losses(batch), config.train_cfg.loss_weights)["loss"]

        optimizer.inner.zero_grad()
        loss.backward()
        if clip := config.optimizer_config.grad_clip:
            torch.nn.utils.clip_grad_norm_(model.parameters(), clip.max_norm, clip.norm_type)
        now = config, plan.schedule_epochs(at), at.iter
        optimizer.set_rates(learning_rate(*now), learning_rate(*now, backbone=True))
        optimizer.inner.step()

        losses.append(loss.item())
        print(f"epoch {at.epoch + 1}, step {at.iter + 1}: loss {losses[-1]:.4f}")

    settings, end = msgspec.to_builtins(config), plan.after(at)
    meta = native.Meta(model.classes, model.geometry, settings, end, [], sampler.batch_size)
    torch.save(native.pack(meta, model.cpu().state_dict()), out)
    return losses


if __name__ == "__main__":
    train(load_config(sys.argv[1], dict(map(parse_option, sys.argv[3:]))), Path(sys.argv[2]))
