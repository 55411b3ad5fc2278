"""The frozen, pretrained networks that turn pixels into features."""

from functools import cache

import torch
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import resnet18
from torchvision.transforms.v2.functional import pil_to_tensor

from ubt_core.detectors.fast.maps import Maps
from ubt_core.hub import CNN, TRANSFORMER, model_folder

PATCH = 14
TRANSFORMER_BLOCKS = (3, 6, 9, 12)
CNN_PIXELS_PER_PATCH = 16  # so that its stride-8 map has two cells a patch
IMAGENET_STATISTICS = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        from transformers import Dinov2Model  # takes seconds, and cached images never need it
        from transformers.utils import logging

        logging.disable_progress_bar()
        self.transformer = Dinov2Model.from_pretrained(model_folder(TRANSFORMER))
        cnn = resnet18()
        cnn.load_state_dict(load_file(model_folder(CNN) / "model.safetensors"))
        self.stride_4 = nn.Sequential(cnn.conv1, cnn.bn1, cnn.relu, cnn.maxpool, cnn.layer1)
        self.stride_8 = cnn.layer2

    def forward(self, coarse_pixels: Tensor, fine_pixels: Tensor) -> Maps:
        """Unprojected features, from RGB values of 0 to 255 at each network's own size."""
        states = self.transformer(
            _normalised(coarse_pixels), output_hidden_states=True
        ).hidden_states
        blocks = [self.transformer.layernorm(states[block][:, 1:]) for block in TRANSFORMER_BLOCKS]
        rows, columns = (side // PATCH for side in coarse_pixels.shape[2:])
        edges = self.stride_4(_normalised(fine_pixels))
        return Maps(
            torch.cat(blocks, -1).reshape(1, rows, columns, -1).permute(0, 3, 1, 2),
            torch.cat([self.stride_8(edges), functional.pixel_unshuffle(edges, 2)], 1),
        )

    @torch.no_grad()
    def embed(self, image: Image.Image, grid: tuple[int, int]) -> Maps:
        """The features of an image that is resized to a grid of patches."""
        sizes = ((grid[1] * cell, grid[0] * cell) for cell in (PATCH, CNN_PIXELS_PER_PATCH))
        pixels = (pil_to_tensor(image.resize(size, Image.Resampling.BICUBIC)) for size in sizes)
        return self(*(each[None].to(self.transformer.device) for each in pixels))


def _normalised(pixels: Tensor) -> Tensor:
    mean, deviation = torch.tensor(IMAGENET_STATISTICS, device=pixels.device)[:, :, None, None]
    return ((pixels / 255 - mean) / deviation).contiguous(memory_format=torch.channels_last)


@cache
def load_backbone(device: torch.device) -> Backbone:
    return Backbone().eval().to(device)
