"""The trained part of the `fast` detector: a neck, the RPN and the ROI head."""

import math
from collections.abc import Collection, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from ubt_core.modeling.fast.foreground import Foreground
from ubt_core.modeling.fast.heads import pretrained_heads
from ubt_core.modeling.fast.maps import Maps
from ubt_core.modeling.fast.muon import Muon
from ubt_core.modeling.fast.neck import COARSE_WIDTH, FINE_WIDTH, Neck
from ubt_core.modeling.fast.roi import Pooled, RegionHead, Regions, pool_regions, sample_regions
from ubt_core.modeling.fast.rpn import ProposalHead
from ubt_core.modeling.fast.settings import FastSettings
from ubt_core.modeling.geometry import iou_and_giou, sizes
from ubt_core.modeling.protocol import Network, NetworkOutput, Point
from ubt_core.structures.boxes import Boxes
from ubt_core.structures.targets import Targets
from ubt_core.utils.device import cpu_mixed_precision

TRAINING_PROPOSALS = 48
USUAL_PROPOSALS = 100
LEAST_OBJECTNESS = 0.05
VOTING_IOU = 0.7
LEAST_CANDIDATE_SCORE = 0.05
LARGE_AREA = 0.02
"""As a share of the image."""
LEAST_LARGE_SHARE = 0.03

Batch = Sequence[tuple[Maps, Targets]]


class FastNetwork(Network[Maps]):
    def __init__(self, class_count: int, settings: FastSettings) -> None:
        super().__init__()
        self.neck = Neck(settings.cells_per_patch)
        self.rpn = ProposalHead(FINE_WIDTH)
        self.roi = RegionHead(COARSE_WIDTH, FINE_WIDTH, class_count)
        self.foreground = Foreground(COARSE_WIDTH, FINE_WIDTH)
        self.large_share: Tensor
        self.register_buffer("large_share", torch.zeros(()))
        self._settings = settings
        self.register_load_state_dict_pre_hook(_migrate)

    def load_pretrained(self) -> None:
        """Every class starts as an equal share of "any object"."""
        if heads := pretrained_heads(self._settings):
            class_count = self.roi.class_count
            self.roi.select([0, 0])
            self.load_state_dict(heads.network)
            self.roi.select([0, *[1] * class_count])
            self.roi.classifier.bias.data[1:] -= math.log(max(class_count, 1))

    @torch.no_grad()
    def initialise_classes(self, batch: Batch, classes: Collection[int]) -> None:
        if not any(targets.boxes for _, targets in batch):
            return
        if not self.foreground.is_fitted:
            self.foreground.fit(batch)
        _, regions, pooled = self._sample(batch)
        self.roi.fit_classes(pooled, regions.answers, classes)

    def forward(self, view: Maps) -> tuple[Tensor, Tensor, Tensor]:
        """The candidates' boxes, classes and scores."""
        xyxy, scores = self._find_at_each_size(view)
        kept = scores > LEAST_CANDIDATE_SCORE
        rows, classes = kept.nonzero().unbind(1)
        return _voted(xyxy, scores)[rows], classes, scores[kept]

    def losses(self, batch: Batch) -> NetworkOutput:
        rpn_losses, regions, pooled = self._sample(list(self._with_halves(batch)))
        rpn_class, rpn_box, positive_cells = rpn_losses
        logits, tightened, iou_logits = self.roi(pooled, regions.xyxy)
        iou, giou = iou_and_giou(tightened[regions.positive], regions.true)
        iou_loss = functional.binary_cross_entropy_with_logits(
            iou_logits[regions.positive], (2 * iou.detach() - 1).clamp(min=0), reduction="sum"
        )
        positive_cells = positive_cells.detach().clamp(min=16)
        return NetworkOutput(
            rpn_class=rpn_class / positive_cells,
            rpn_box=2 * rpn_box / positive_cells,
            roi_box=(2 * (1 - giou).sum() + iou_loss) / max(len(giou), 1),
            roi_logits=logits,
            roi_answers=regions.answers,
        )

    def candidates(self, view: Maps) -> Boxes:
        return Boxes.of(*(part.detach().cpu().numpy() for part in self(view))).clipped()

    def candidates_at(self, view: Maps, point: Point) -> Boxes:
        xyxy, scores = self._find_at_each_size(view, view.fine.new_tensor(point))
        scores, classes = scores.max(1)
        return Boxes.of(*(part.cpu().numpy() for part in (xyxy, classes, scores))).clipped()

    def grow(self, class_count: int) -> None:
        self.roi.grow(class_count)

    def keep_classes(self, numbers: Sequence[int]) -> None:
        self.roi.select([0, *(1 + number for number in numbers)])

    def optimizer(self) -> Muon:
        hidden = [p for p in [*self.neck.parameters(), *self.roi.hidden.parameters()] if p.ndim > 1]
        others = [p for p in self.parameters() if not any(p is matrix for matrix in hidden)]
        rate = 0.1 if self._settings.has_pretrained_heads else 0.05  # their weights are larger
        return Muon(hidden, others, matrix_rate=rate, other_rate=0.002)

    def _narrowed(self, view: Maps) -> Maps:
        with cpu_mixed_precision(self.training):
            maps = self.neck(view, self.foreground(view))
        return Maps(*(each.float() for each in maps))

    def _sample(self, batch: Batch) -> tuple[Tensor, Regions, Pooled]:
        """The RPN's summed losses, and the regions to train on with their features."""
        rpn_losses, sampled, pooled = [], [], []
        for view, targets in batch:
            maps = self._narrowed(view)
            cells = self.rpn(maps.fine)
            rpn_losses.append(cells.losses(targets))
            count = max(TRAINING_PROPOSALS, 2 * len(targets.boxes))
            proposals, _ = cells.proposals(count, count, least_objectness=0)
            sampled.append(sample_regions(proposals, targets, self.roi.class_count))
            pooled.append(pool_regions(view, maps, sampled[-1].xyxy))
        return (
            torch.stack(rpn_losses).sum(0),
            Regions(*map(torch.cat, zip(*sampled, strict=True))),
            Pooled(*map(torch.cat, zip(*pooled, strict=True))),
        )

    def _find_at_each_size(self, view: Maps, point: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """If the job has large objects, the same heads run on the maps at half size too."""
        found = [self._find(view, USUAL_PROPOSALS, 0.0, point)]
        if self.large_share > LEAST_LARGE_SHARE:
            found.append(self._find(view.halved(), USUAL_PROPOSALS // 4, LARGE_AREA, point))
        xyxy, scores = map(torch.cat, zip(*found, strict=True))
        return xyxy, scores

    def _find(
        self, view: Maps, usual: int, least_area: float, point: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Regions, and each one's score for each class."""
        maps = self._narrowed(view)
        cells = self.rpn(maps.fine)
        proposals, objectness = (
            cells.proposals(usual, 4 * usual, LEAST_OBJECTNESS)
            if point is None
            else cells.proposals_at(point)
        )
        logits, xyxy, iou_logits = self.roi(pool_regions(view, maps, proposals), proposals)
        expected_iou = (1 + iou_logits.sigmoid()) / 2
        quality = objectness.sqrt() * expected_iou * (sizes(xyxy).prod(1) > least_area)
        return xyxy, (quality[:, None] * logits.softmax(1)[:, 1:]).sqrt()

    def _with_halves(self, batch: Batch) -> Iterator[tuple[Maps, Targets]]:
        """Each view, and again at half size where it has large objects."""
        for view, targets in batch:
            yield view, targets
            areas = targets.boxes.areas
            if len(areas):
                self.large_share += 0.01 * (float((areas > LARGE_AREA).mean()) - self.large_share)
            if (areas > LARGE_AREA).any():
                yield view.halved(), targets.ignoring(areas < LARGE_AREA / 4)


def _voted(xyxy: Tensor, scores: Tensor) -> Tensor:
    """Each box as the mean of those that nearly coincide with it, the surest counting most."""
    votes = (box_iou(xyxy, xyxy) > VOTING_IOU) * (scores**3).sum(1)
    return votes @ xyxy / (votes.sum(1, keepdim=True) + 1e-12)


def _migrate(network: FastNetwork, state: dict[str, Tensor], *_: object) -> None:
    """Older models call the IoU head `judge`, and have no foreground probes, which start at 0."""
    if state.pop("fit_share", None) is not None:
        for part in ("weight", "bias"):
            state[f"roi.iou.{part}"] = state.pop(f"roi.judge.{part}")
        for name, tensor in network.foreground.state_dict(prefix="foreground.").items():
            state[name] = torch.zeros_like(tensor)
