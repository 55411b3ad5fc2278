"""The second stage: it names each proposed region and tightens its box."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from ubt_core.modeling.fast.maps import COARSE_CHANNELS, Maps
from ubt_core.modeling.fast.ridge import ridge
from ubt_core.modeling.geometry import centres, corners, inside_any, shifted, sizes
from ubt_core.structures.targets import Targets
from ubt_core.utils.device import cpu_mixed_precision

COARSE_POINTS = 3
FINE_POINTS = 6
FINE_MARGIN = 0.15
OUTLINE_POINTS = 10
OUTLINE_SPAN = 1.6
OUTLINE_GAIN = 10
PROBE_GAIN = 10
WIDTH = 256
POSITIVE_IOU = 0.5
JITTERED_TARGETS = 32
JITTER = 0.12
NEW_CLASS_HANDICAP = 6
MARGIN = 2.0
PENALTY = 1.0


class Regions(NamedTuple):
    """Regions to train on, the answers allowed for each, and the positive ones' true boxes."""

    xyxy: Tensor
    answers: Tensor
    positive: Tensor
    true: Tensor


class Pooled(NamedTuple):
    """One row a region: the inputs of the hidden layer, and those of the linear probe."""

    learned: Tensor
    frozen: Tensor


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


def pool_regions(view: Maps, maps: Maps, xyxy: Tensor) -> Pooled:
    """One row a region: the neck's `maps` on small lattices, and what the `view` itself holds.

    That is its outline, its centre's features, and the whole image's.
    """
    coarse = _sample(maps.coarse, xyxy, COARSE_POINTS, 1 - 1 / COARSE_POINTS)
    fine = _sample(maps.fine, xyxy, FINE_POINTS, 1 + FINE_MARGIN)
    centre = functional.normalize(_sample(view.coarse, xyxy, 2, 0.25).mean(2), dim=1)
    scene = functional.normalize(view.coarse.mean((2, 3)), dim=1).expand_as(centre)
    outline = _outline(view.coarse, centre, xyxy)
    learned = torch.cat([coarse.flatten(1), fine.flatten(1), outline], 1)
    return Pooled(learned, PROBE_GAIN * torch.cat([centre, scene], 1))


def _outline(features: Tensor, centre: Tensor, xyxy: Tensor) -> Tensor:
    """How much the ground in and around a region resembles its centre.

    That traces an object whatever it looks like, so it carries over to objects never labelled.
    """
    likeness = torch.einsum("rc,chw->rhw", centre, functional.normalize(features[0], dim=0))
    lattice = _lattice(xyxy, OUTLINE_POINTS, OUTLINE_SPAN)[:, None]
    samples = functional.grid_sample(likeness[:, None], lattice, align_corners=False)
    return OUTLINE_GAIN * (samples.flatten(1) - 0.5)


def _sample(features: Tensor, xyxy: Tensor, points: int, span: float) -> Tensor:
    """(regions, channels, points²)"""
    lattice = _lattice(xyxy, points, span)[None]
    return functional.grid_sample(features, lattice, align_corners=False)[0].transpose(0, 1)


def _lattice(xyxy: Tensor, points: int, span: float) -> Tensor:
    """A square of points over `span` times each box, from −1 to 1 as `grid_sample` takes them."""
    steps = [span * (index / (points - 1) - 0.5) for index in range(points)]
    offsets = xyxy.new_tensor([(x, y) for x in steps for y in steps])
    return 2 * (centres(xyxy)[:, None] + offsets * sizes(xyxy)[:, None]) - 1


class RegionHead(nn.Module):
    def __init__(self, coarse_channels: int, fine_channels: int, class_count: int) -> None:
        super().__init__()
        inputs = coarse_channels * COARSE_POINTS**2 + fine_channels * FINE_POINTS**2
        inputs += OUTLINE_POINTS**2
        self.hidden = nn.Sequential(nn.Linear(inputs, WIDTH), nn.LayerNorm(WIDTH), nn.GELU())
        self.classifier = nn.Linear(WIDTH, 1 + class_count)
        self.regressor = nn.Linear(WIDTH, 4)
        self.probe = nn.Linear(2 * COARSE_CHANNELS, 1 + class_count)
        self.iou = nn.Linear(WIDTH, 1)
        for output in (self.classifier, self.regressor, self.probe, self.iou):
            nn.init.normal_(output.weight, std=0.001)
            nn.init.zeros_(output.bias)

    @property
    def class_count(self) -> int:
        return self.classifier.out_features - 1

    def forward(self, pooled: Pooled, xyxy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Class logits with background first, tightened boxes, and a logit of each one's IoU.

        Part of the logits is linear in the frozen features, as that overfits few labels less.
        """
        with cpu_mixed_precision(self.training):
            hidden = self.hidden(pooled.learned).float()
        logits = self.classifier(hidden) + self.probe(pooled.frozen)
        return logits, shifted(xyxy, 0.1 * self.regressor(hidden)), self.iou(hidden)[:, 0]

    def fit_classes(self, pooled: Pooled, answers: Tensor, classes: Collection[int]) -> None:
        """Correct these classes' logits by least squares, so that they win on their regions alone.

        Each answer weighs the same, however few regions have it.
        """
        hidden = self.hidden(pooled.learned)
        log_p = (self.classifier(hidden) + self.probe(pooled.frozen)).log_softmax(1)
        odds = log_p - (-log_p.exp()).clamp(min=-0.9999).log1p()
        is_clear = answers.sum(1, keepdim=True) == 1
        raised, lowered = (MARGIN - odds).clamp(min=0), (-MARGIN - odds).clamp(max=0)
        rows = [1 + number for number in classes]
        wanted = torch.where(answers, raised * is_clear, lowered)[:, rows]
        kinds = answers.int().argmax(1)
        shares = functional.normalize(1 / kinds.bincount()[kinds], p=1, dim=0)
        weight, bias = ridge(torch.cat([hidden, pooled.frozen], 1), wanted, shares, PENALTY)
        self.classifier.weight[rows] += weight[:, :WIDTH]
        self.probe.weight[rows] += weight[:, WIDTH:]
        self.probe.bias[rows] += bias

    def select(self, rows: Sequence[int]) -> None:
        """Make the class layers of these rows of theirs, which may repeat. Row 0 is background."""
        for layer in (self.classifier, self.probe):
            layer.weight = nn.Parameter(layer.weight.data[list(rows)])
            layer.bias = nn.Parameter(layer.bias.data[list(rows)])
            layer.out_features = len(rows)

    def grow(self, class_count: int) -> None:
        """A new class starts as a much less likely copy of background, so no box changes."""
        known = 1 + self.class_count
        self.select([*range(known), *[0] * (class_count - self.class_count)])
        self.classifier.bias.data[known:] -= NEW_CLASS_HANDICAP
