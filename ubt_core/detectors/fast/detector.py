"""The `fast` detector's views: cached features, perturbed afresh at each step."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.random import Generator
from pydantic import BaseModel
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from ubt_core.boxes import Floats
from ubt_core.data.images import ImageFile
from ubt_core.data.pool import Example, Targets
from ubt_core.detectors.fast.backbone import load_backbone
from ubt_core.detectors.fast.cache import TensorCache
from ubt_core.detectors.fast.framing import Framing
from ubt_core.detectors.fast.maps import COARSE_CHANNELS, Maps
from ubt_core.detectors.fast.network import FastNetwork
from ubt_core.detectors.fast.projection import Projection
from ubt_core.device import best_device
from ubt_core.hub import CNN, TRANSFORMER
from ubt_core.model_card import PROJECTION_FILE

PROJECTION_IMAGES = 8
RESCALE = (0.67, 1.17)
CHANNEL_DROPOUT = 0.2


class FastSettings(BaseModel, frozen=True):
    patches: int = 1376
    """The working resolution, in 14-pixel patches an image."""
    labelled_views: int = 4


class FastDetector:
    name = "fast"

    def __init__(self, settings: FastSettings, projection: Projection, cache: Path | None) -> None:
        self.settings = settings
        self.projection = projection
        self._cache = TensorCache(cache) if cache else None
        self._device = best_device()

    @classmethod
    def for_images(cls, images: Sequence[ImageFile], cache: Path, **options: Any) -> FastDetector:
        """A detector whose projection suits a sample of these images."""
        settings = FastSettings(**options)
        sample = sorted(images, key=lambda image: image.digest)[:PROJECTION_IMAGES]
        framings = [Framing(image, 0, settings.patches) for image in sample]
        key = f"projection {TRANSFORMER} {CNN} {settings.patches} {[i.digest for i in sample]}"
        embedded: dict[Framing, Maps] = {}

        def fit() -> dict[str, Tensor]:
            embedded.update((framing, _embed(framing)) for framing in framings)
            return Projection.fit(list(embedded.values())).tensors

        detector = cls(settings, Projection(TensorCache(cache).get(key, fit)), cache)
        for framing, features in embedded.items():
            detector._maps(framing, features)
        return detector

    @classmethod
    def load(cls, folder: Path, settings: dict[str, Any], cache: Path | None) -> FastDetector:
        return cls(FastSettings(**settings), Projection(load_file(folder / PROJECTION_FILE)), cache)

    def save(self, folder: Path) -> dict[str, Any]:
        save_file(self.projection.tensors, folder / PROJECTION_FILE)
        return self.settings.model_dump()

    def network(self, class_count: int) -> FastNetwork:
        return FastNetwork(class_count).to(self._device)

    def prepare(self, image: ImageFile, *, labelled: bool) -> None:
        for framing in self._framings(image, labelled):
            if not self._is_cached(framing):
                self._maps(framing)

    def is_prepared(self, image: ImageFile, *, labelled: bool) -> bool:
        return all(map(self._is_cached, self._framings(image, labelled)))

    def plain_view(self, image: ImageFile) -> Maps:
        return self._maps(Framing(image, 0, self.settings.patches))

    def labelled_view(self, example: Example, rng: Generator) -> tuple[Maps, Targets]:
        plain, *further = self._framings(example.image, labelled=True)
        ready = [plain, *filter(self._is_cached, further)]
        framing = ready[rng.integers(len(ready))]
        return _perturbed(self._maps(framing), rng), framing.targets(example.targets)

    def weak_and_strong_views(self, image: ImageFile, rng: Generator) -> tuple[Maps, Maps]:
        weak = self.plain_view(image)
        return weak, _perturbed(weak, rng)

    def blend(self, view: Maps, other: Maps) -> Maps:
        pairs = zip(view, other.resized(*view.grid), strict=True)
        return Maps(*(torch.lerp(ours, theirs, 0.5) for ours, theirs in pairs))

    def look(self, image: ImageFile) -> Floats:
        mean = self.plain_view(image).coarse.mean((0, 2, 3))
        return functional.normalize(mean, dim=0).double().cpu().numpy()

    def _framings(self, image: ImageFile, labelled: bool) -> list[Framing]:
        count = self.settings.labelled_views if labelled else 1
        return [Framing(image, number, self.settings.patches) for number in range(count)]

    def _is_cached(self, framing: Framing) -> bool:
        return self._cache is not None and self._key(framing) in self._cache

    def _key(self, framing: Framing) -> str:
        return f"{self.projection.digest} {framing.image.digest} {framing.number} {framing.grid}"

    def _maps(self, framing: Framing, features: Maps | None = None) -> Maps:
        def compute() -> dict[str, Tensor]:
            return _quantised(self.projection(features or _embed(framing)))

        stored = self._cache.get(self._key(framing), compute) if self._cache else compute()
        return _restored(stored, self._device)


def _embed(framing: Framing) -> Maps:
    return load_backbone(best_device()).embed(framing.picture(), framing.grid)


def _quantised(maps: Maps) -> dict[str, Tensor]:
    """Each map as channels-last bytes, with a step for each channel."""
    stored = {}
    for name, features in maps._asdict().items():
        cells = features.permute(0, 2, 3, 1)
        step = cells.abs().amax((0, 1, 2)).clamp(min=1e-6) / 127
        stored[name] = (cells / step).round().to("cpu", torch.int8).contiguous()
        stored[f"{name}.step"] = step.cpu()
    return stored


def _restored(stored: dict[str, Tensor], device: torch.device) -> Maps:
    return Maps(
        *(
            stored[name]
            .to(device)
            .float()
            .mul_(stored[f"{name}.step"].to(device))
            .permute(0, 3, 1, 2)
            for name in Maps._fields
        )
    )


def _perturbed(maps: Maps, rng: Generator) -> Maps:
    """The strong augmentation in feature space: another scale, and some channels gone."""
    scale = rng.uniform(*RESCALE)
    coarse, fine = maps.resized(*(round(side * scale) for side in maps.grid))
    kept = torch.from_numpy(rng.random((COARSE_CHANNELS, 1, 1)) > CHANNEL_DROPOUT).to(coarse)
    return Maps(coarse.mul_(kept / (1 - CHANNEL_DROPOUT)), fine)
