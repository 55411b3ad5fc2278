"""The frozen, pretrained networks that turn pixels into features."""

from functools import cache

import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from torchvision.models import resnet18
from torchvision.transforms.v2.functional import normalize, pil_to_tensor

from ubt_core.detectors.fast.maps import Maps
from ubt_core.hub import CNN, TRANSFORMER, model_folder

PATCH = 14
TRANSFORMER_BLOCKS = (3, 6, 9, 12)
CNN_PIXELS_PER_PATCH = 16  # so that its stride-8 map has two cells a patch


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

    @torch.no_grad()
    def forward(self, image: Image.Image, grid: tuple[int, int]) -> Maps:
        """Unprojected features of the image, resized to a grid of patches."""
        pixels = self._pixels(image, grid, PATCH)
        states = self.transformer(pixels, output_hidden_states=True).hidden_states
        tokens = torch.cat(
            [self.transformer.layernorm(states[block][:, 1:]) for block in TRANSFORMER_BLOCKS], -1
        )
        edges = self.stride_4(self._pixels(image, grid, CNN_PIXELS_PER_PATCH))
        return Maps(
            tokens.unflatten(1, grid).permute(0, 3, 1, 2),
            torch.cat([self.stride_8(edges), functional.pixel_unshuffle(edges, 2)], 1),
        )

    def _pixels(self, image: Image.Image, grid: tuple[int, int], cell: int) -> torch.Tensor:
        resized = image.resize((grid[1] * cell, grid[0] * cell), Image.Resampling.BICUBIC)
        pixels = pil_to_tensor(resized)[None].to(self.transformer.device) / 255
        pixels = normalize(pixels, mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])
        return pixels.contiguous(memory_format=torch.channels_last)


@cache
def load_backbone(device: torch.device) -> Backbone:
    return Backbone().eval().to(device)
