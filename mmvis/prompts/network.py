"""Runs the parts of transformers' SAM 2.1, each on a batch of objects that share a frame.

That library's own video session runs objects one by one, and frees nothing.

B objects, P points each, C channels, and D channels in a memory. Frames are stretched to S x S.
Their features have T tokens, at S/16, and logits are at S/4.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import Sam2VideoModel
from transformers.models.sam2_video.modeling_sam2_video import get_1d_sine_pe
from transformers.utils import logging as library_logging

from mmvis.base.errors import MmvisError
from mmvis.checkpoint.sources import fetch
from mmvis.ops.device import Compute
from mmvis.video.frames import Frame, Size

OFF, ON, TOP_LEFT, BOTTOM_RIGHT, NO_POINT = 0, 1, 2, 3, -1  # the labels of points
ABSENT = -1024.0  # the logit of each pixel of an object that is out of sight
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of R, G and B
_FILES = ("config.json", "model.safetensors")
# Not cuDNN's, which builds a kernel for each new number of objects, points and memories.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Encoding(NamedTuple):
    """Holds a frame's features."""

    fine: list[Tensor]  # [1, C/8, S/4, S/4] and [1, C/4, S/8, S/8]
    coarse: Tensor  # [1, C, S/16, S/16]
    size: Size  # of the frame


class Decoded(NamedTuple):
    """Holds what the mask decoder gives for a batch of objects."""

    logits: Tensor  # [B, 1, S/4, S/4]
    confidence: Tensor  # [B]
    present: Tensor  # [B] bool
    tokens: Tensor  # [B, C]


class Recalled(NamedTuple):
    """Holds what objects remember: M frames, and N pointers that each sum up an earlier mask."""

    frames: Tensor  # [B, M, T, D]
    frame_ages: Tensor  # [B, M], where 0 stands for an anchor of any age
    pointers: Tensor  # [B, N, C]
    pointer_ages: Tensor  # [B, N]


def read_network(source: str) -> Any:
    """Loads transformers' SAM 2.1 from a folder or from hf://OWNER/REPOSITORY."""
    folder = fetch(source).parent if "://" in source else Path(source).expanduser()
    remedy = f"Give a folder with SAM 2.1's {' and '.join(_FILES)}, or hf://OWNER/REPOSITORY."
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise MmvisError(f"{folder} has no {missing[0]}. {remedy}")
    library_logging.disable_progress_bar()
    library_logging.set_verbosity_error()
    try:
        if Sam2VideoModel.config_class.get_config_dict(folder)[0]["model_type"] != "sam2_video":
            raise ValueError("it is another model")
        model, found = Sam2VideoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True
        )
        if found["missing_keys"]:
            raise ValueError(f"it lacks {min(found['missing_keys'])}")
    except Exception as error:  # The library raises its own, safetensors' and OS errors.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise MmvisError(f"Cannot read SAM 2.1 from {folder}: {cause}. {remedy}") from None
    return model


class SamNetwork:
    """Runs SAM 2.1's parts on one device, in that device's precision."""

    def __init__(self, model: Any, compute: Compute) -> None:
        self.model, self.compute = model.to(compute.device).eval().requires_grad_(False), compute
        self.side: int = model.config.image_size
        self.frames_recalled: int = model.config.num_maskmem - 1
        self.pointers_recalled: int = model.config.max_object_pointers_in_encoder - 1
        for module in model.modules():  # Once, or autocast does it at each call.
            if isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                module.to(compute.dtype)

        def places(encoding: nn.Module) -> Tensor:
            shape = torch.Size((1, 1, *model.prompt_encoder.image_embedding_size))
            return encoding(shape, compute.device, torch.float32)[0].flatten(1).T

        self._frame_places = places(model.vision_encoder.neck.position_encoding)  # [T, C]
        self._memory_places = places(model.memory_encoder.position_encoding)  # [T, D]
        self._decoder_places = model.get_image_wide_positional_embeddings()
        self._mean, self._std = 255 * self.tensor([_MEAN, _STD])[..., None, None]

    def tensor(self, values: object) -> Tensor:
        """Returns values as a tensor on the device."""
        return torch.tensor(values).to(self.compute.device, non_blocking=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Sets the modes that every other method needs.

        They are a state of the thread, so do not hold them over a yield.
        """
        with torch.inference_mode(), self.compute.autocast(), sdpa_kernel(_ATTENTION):
            yield

    def stretched(self, picture: np.ndarray, side: int) -> Tensor:
        """Resizes a picture [height, width, channels] to [1, channels, side, side]."""
        pixels = torch.tensor(np.ascontiguousarray(picture), device=self.compute.device)
        pixels = pixels.permute(2, 0, 1)[None].float()
        return F.interpolate(pixels, (side, side), mode="bilinear", antialias=True)

    def encode(self, frame: Frame) -> Encoding:
        """Returns the features of a BGR frame."""
        pixels = (self.stretched(frame, self.side).flip(1) - self._mean) / self._std
        *fine, coarse = self.model.vision_encoder(pixels).fpn_hidden_states
        decoder = self.model.mask_decoder
        fine = [decoder.conv_s0(fine[0]), decoder.conv_s1(fine[1])]
        return Encoding(fine, coarse, (frame.shape[1], frame.shape[0]))

    def unaided(self, encoding: Encoding) -> Tensor:
        """Returns the features for an object that has no memory."""
        return encoding.coarse + self.model.no_memory_embedding.view(1, -1, 1, 1)

    def recall(self, encoding: Encoding, recalled: Recalled) -> Tensor:
        """Returns the features [B, C, S/16, S/16], conditioned on each object's memory."""
        model, (frames, frame_ages, pointers, pointer_ages) = self.model, recalled
        batch, depth, channels = len(frames), frames.shape[-1], pointers.shape[-1]
        ages = model.memory_temporal_positional_encoding[:, 0][frame_ages - 1]  # [B, M, 1, D]
        frame_places = (self._memory_places + ages).flatten(1, 2)
        pointer_places = model.temporal_positional_encoding_projection_layer(
            get_1d_sine_pe(pointer_ages / self.pointers_recalled, channels)
        ).repeat_interleave(channels // depth, dim=1)
        pointers = pointers.reshape(batch, -1, depth)  # Each is cut into tokens of D channels.
        memory = torch.cat([x.to(self.compute.dtype) for x in (frames.flatten(1, 2), pointers)], 1)
        places = torch.cat([frame_places, pointer_places], dim=1).to(memory.dtype)
        features = model.memory_attention(
            encoding.coarse.flatten(2).permute(2, 0, 1).expand(-1, batch, -1),
            memory.transpose(0, 1),
            self._frame_places[:, None],
            places.transpose(0, 1),
            pointers.shape[1],
        )
        return features[0].transpose(1, 2).unflatten(2, encoding.coarse.shape[2:])

    def decode(
        self,
        encoding: Encoding,
        features: Tensor,
        points: Tensor | None = None,
        earlier: Tensor | None = None,
        ambiguous: bool = True,
    ) -> Decoded:
        """Returns a mask for each object's features and prompt.

        `points` are [B, P, 3]: x and y within S, and a label. `earlier` are logits.

        For an `ambiguous` prompt, the model offers three masks, and the surest is taken.
        """
        encoder, batch = self.model.prompt_encoder, len(features)
        if points is None:
            points = features.new_full((batch, 1, 3), NO_POINT, dtype=torch.float32)
        with torch.autocast(self.compute.device.type, enabled=False):  # bf16 would move a click.
            sparse, dense = encoder(
                points[:, None, :, :2], points[:, None, :, 2].long(), None, None
            )
        logits, confidence, tokens, presence = self.model.mask_decoder(
            image_embeddings=features,
            image_positional_embeddings=self._decoder_places,
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense if earlier is None else encoder.mask_embed(earlier),
            multimask_output=ambiguous,
            high_resolution_features=encoding.fine,
        )
        best = torch.arange(batch, device=features.device), 0, confidence[:, 0].argmax(dim=1)
        present = presence.flatten() > 0
        return Decoded(logits[best][:, None].float(), confidence[best], present, tokens[best])

    def decode_anchors(self, encoding: Encoding, masks: Tensor) -> Decoded:
        """Decodes known masks [B, 1, S, S], from 0 to 1, for the sake of their tokens."""
        features = encoding.coarse.expand(len(masks), -1, -1, -1)
        return self.decode(encoding, features, earlier=self.model.mask_downsample(masks))

    def pointers(self, decoded: Decoded) -> Tensor:
        """Returns each object's pointer [B, C], which sums up its mask."""
        pointers = self.model.object_pointer_proj(decoded.tokens)
        return pointers.where(decoded.present[:, None], self.model.no_object_pointer)

    def memorise(self, encoding: Encoding, masks: Tensor, present: Tensor) -> Tensor:
        """Returns the memories [B, T, D] of `masks` [B, 1, S, S], which are from 0 to 1."""
        model, config = self.model, self.model.config
        masks = masks * config.sigmoid_scale_for_mem_enc + config.sigmoid_bias_for_mem_enc
        memories = model.memory_encoder(encoding.coarse, masks)[0].flatten(2).transpose(1, 2)
        if (hidden := model.occlusion_spatial_embedding_parameter) is not None:
            memories = memories + ~present[:, None, None] * hidden
        return memories.bfloat16()  # as SAM 2.1 was published
