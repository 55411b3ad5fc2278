"""The second stage: it names each proposed region and tightens its box."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from ubt_core.data.pool import Targets
from ubt_core.detectors.fast.geometry import centres, corners, inside_any, shifted, sizes
from ubt_core.detectors.fast.maps import Maps

COARSE_POINTS = 3
FINE_POINTS = 6
FINE_MARGIN = 0.15
WIDTH = 256
POSITIVE_IOU = 0.5
JITTERED_TARGETS = 16
JITTER = 0.12


class Regions(NamedTuple):
    """Regions to train on, the answers allowed for each, and the positive ones' true boxes."""

    xyxy: Tensor
    answers: Tensor
    positive: Tensor
    true: Tensor


def sample_regions(proposals: Tensor, targets: Targets, class_count: int) -> Regions:
    """The proposals and jittered copies of the targets, less those on ignored ground."""
    true = corners(targets.boxes, proposals)
    xyxy, owners = proposals, proposals.new_zeros(len(proposals), dtype=torch.long)
    positive = owners.bool()
    if len(true):
        copies = true[torch.randint(len(true), (JITTERED_TARGETS,))]
        jittered = shifted(copies, (JITTER * torch.randn_like(copies)).clamp(-0.4, 0.4))
        xyxy = torch.cat([proposals, jittered.clamp(0, 1)])
        overlaps, owners = box_iou(xyxy, true).max(1)
        positive = overlaps >= POSITIVE_IOU
    owners = owners[positive]
    answers = positive.new_zeros(len(xyxy), 1 + class_count)
    answers[:, [0, *(1 + index for index in targets.unknown_classes)]] = True
    classes = torch.from_numpy(targets.boxes.classes).to(owners)[owners]
    answers[positive] = functional.one_hot(1 + classes, 1 + class_count).bool()
    kept = positive | ~inside_any(centres(xyxy), corners(targets.ignored, xyxy))
    return Regions(xyxy[kept], answers[kept], positive[kept], true[owners])


def pool_regions(maps: Maps, xyxy: Tensor) -> Tensor:
    """One row of features a region, sampled on a small lattice of each map."""
    coarse = _sample(maps.coarse, xyxy, COARSE_POINTS, 1 - 1 / COARSE_POINTS)
    return torch.cat([coarse, _sample(maps.fine, xyxy, FINE_POINTS, 1 + FINE_MARGIN)], 1)


def _sample(features: Tensor, xyxy: Tensor, points: int, span: float) -> Tensor:
    steps = torch.linspace(-span / 2, span / 2, points, device=xyxy.device)
    lattice = centres(xyxy)[:, None] + torch.cartesian_prod(steps, steps) * sizes(xyxy)[:, None]
    samples = functional.grid_sample(features, 2 * lattice[None] - 1, align_corners=False)
    return samples[0].transpose(0, 1).flatten(1)


class RegionHead(nn.Module):
    def __init__(self, coarse_channels: int, fine_channels: int, class_count: int) -> None:
        super().__init__()
        inputs = coarse_channels * COARSE_POINTS**2 + fine_channels * FINE_POINTS**2
        self.hidden = nn.Sequential(nn.Linear(inputs, WIDTH), nn.LayerNorm(WIDTH), nn.GELU())
        self.classifier = nn.Linear(WIDTH, 1 + class_count)
        self.regressor = nn.Linear(WIDTH, 4)
        for output in (self.classifier, self.regressor):
            nn.init.normal_(output.weight, std=0.001)
            nn.init.zeros_(output.bias)

    @property
    def class_count(self) -> int:
        return self.classifier.out_features - 1

    def forward(self, pooled: Tensor, xyxy: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits, background first, and tightened boxes."""
        hidden = self.hidden(pooled)
        return self.classifier(hidden), shifted(xyxy, 0.1 * self.regressor(hidden))

    def grow(self, class_count: int) -> None:
        """A new class starts as a much less likely copy of background, so no box changes."""
        weight, bias = self.classifier.weight.data, self.classifier.bias.data
        added = class_count - self.class_count
        self.classifier.weight = nn.Parameter(torch.cat([weight, weight[:1].repeat(added, 1)]))
        self.classifier.bias = nn.Parameter(torch.cat([bias, bias[:1].repeat(added) - 6]))
        self.classifier.out_features += added
