"""Assembles VidEoMT, which computes the losses of clips and the detections of frames.

Shapes: B clips, T frames, Q queries, D a token's width, H and W the canvas's height and width.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from mmvis.config.geometry import VIDEOMT
from mmvis.config.query import QueryModelConfig, QueryTrainConfig, SelectionConfig
from mmvis.config.schema import ImageNormConfig
from mmvis.data.batch import ClipBatch
from mmvis.data.truth import draw_masks
from mmvis.model.backbones.vit import PATCH, VisionTransformer, run_blocks
from mmvis.model.layers import Linear, Normaliser
from mmvis.model.network import Detections, Network, Past
from mmvis.model.query.criterion import criterion
from mmvis.model.query.heads import Prediction, QueryHeads
from mmvis.model.query.selection import select

# cuDNN compiles its attention for each canvas, of which training has many, at over a second each.
_PRECOMPILED = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class VidEoMT(Network):
    """Segments and tracks with queries that join a frame's tokens for the ViT's last blocks.

    The queries' output there becomes the memory, which is added to the next frame's queries.
    """

    backbone: VisionTransformer
    geometry, draws_at_random = VIDEOMT, True
    optional_parts = ("updater",)  # A model of single images has none.

    def __init__(
        self,
        config: QueryModelConfig,
        classes: Sequence[str],
        norm: ImageNormConfig,
        train: QueryTrainConfig,
        selection: SelectionConfig,
    ) -> None:
        super().__init__()
        width, backbone = config.backbone.width, VisionTransformer(config.backbone)
        self.normalise, self.backbone = Normaliser(norm, backbone), backbone
        self.queries, self.updater = nn.Embedding(config.queries, width), Linear(width, width)
        self.heads = QueryHeads(width, len(classes))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.classes, self.train_cfg, self.selection = list(classes), train, selection
        self.memory_shape, self.query_blocks = (config.queries, width), config.query_blocks
        self.most_objects = config.queries

    def forward(
        self, images: Tensor, sizes: Tensor, past: Past | None = None, auxiliary: bool = False
    ) -> tuple[list[Prediction], Tensor]:
        """Returns predictions for the frames of clips [B, T, H, W, 3], and memories [B, T, Q, D].

        With `auxiliary`, the final prediction follows one from each query block's input.
        """
        clips, frames, height, width, _ = images.shape
        blocks, count = list(self.backbone.blocks), self.queries.num_embeddings
        pixels = self.normalise(images.flatten(0, 1), sizes.repeat_interleave(frames, 0))
        tokens = run_blocks(blocks[: -self.query_blocks], self.backbone.embed(pixels))
        shared = blocks[-self.query_blocks :]
        stretches = [[block] for block in shared] if auxiliary else [shared]

        learned = self.queries.weight.float().expand(clips, -1, -1)
        memory = past.memory if past else torch.zeros_like(learned)
        stages, memories = [], []
        for time, frame in enumerate(tokens.unflatten(0, (clips, frames)).unbind(1)):
            memory = memory.where(~past.starts[time], 0) if past else memory
            states = [torch.cat([learned + memory, frame], 1)]
            for stretch in stretches:
                states.append(run_blocks(stretch, states[-1]))
            memory = self.updater(states[-1][:, :count]).float()
            stages.append(states if auxiliary else states[-1:])
            memories.append(memory)

        *earlier, last = (torch.stack(x, 1).flatten(0, 1) for x in zip(*stages, strict=True))
        rows, columns = height // PATCH, width // PATCH
        predictions = [
            self.heads(x[:, :count], x[:, -rows * columns :].unflatten(1, (rows, columns)))
            for x in (*earlier, self.backbone.norm(last))
        ]
        return predictions, torch.stack(memories, 1)

    def losses(self, batch: ClipBatch) -> dict[str, Tensor]:
        """Returns the losses of a batch of clips, with those of any auxiliary predictions added."""
        true_masks, train = draw_masks(batch), self.train_cfg
        with sdpa_kernel(_PRECOMPILED):
            predictions, _ = self(batch.images, batch.sizes, auxiliary=train.auxiliary)
        terms = [criterion(prediction, batch, true_masks, train) for prediction in predictions]
        return {name: torch.stack([each[name] for each in terms]).sum() for name in terms[0]}

    @torch.no_grad()
    def detect(
        self, images: Tensor, sizes: Tensor, scales: Tensor, past: Past | None = None
    ) -> Detections:
        """Finds the objects in consecutive frames, as `Network.detect` describes."""
        (prediction,), memories = self(images[None], sizes[:1], past)
        return select(prediction, sizes, scales, self.selection)._replace(memory=memories[0])

    def depth_of(self, name: str) -> int:
        """Returns how many of the ViT's blocks follow the one that has this parameter."""
        return self.backbone.depth_of(name.removeprefix("backbone."))
