"""A trained teacher, ready to predict, and its folder on disk."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ubt_core.boxes import Boxes
from ubt_core.data.images import ImageFile
from ubt_core.detectors.protocol import Detector, Network
from ubt_core.detectors.registry import detector_named
from ubt_core.detectors.suppression import detect, one_class_each
from ubt_core.errors import UserError
from ubt_core.files import require_replaceable, staged
from ubt_core.model_card import CARD_FILE, MODEL_FILES, TEACHER_FILE, Card, read_card

MOST_SUGGESTIONS = 300


@dataclass(frozen=True)
class Model:
    """A teacher, its class names, and the score above which a box is worth showing."""

    detector: Detector[Any]
    network: Network[Any]
    classes: list[str]
    threshold: float

    def detect(self, image: ImageFile) -> Boxes:
        """Every box, however unlikely, best first."""
        return detect(self.network, self.detector.plain_view(image))

    def suggestions(self, detected: Boxes) -> Boxes:
        """Those of the detected boxes that an annotator is shown."""
        return one_class_each(detected.above(self.threshold))[:MOST_SUGGESTIONS]

    def save(self, folder: Path | str) -> None:
        """Write the model as a folder, in place of any model there."""
        require_replaceable(Path(folder), MODEL_FILES)
        with staged(Path(folder)) as draft:
            draft.mkdir()
            card = Card(
                detector=self.detector.name,
                settings=self.detector.save(draft),
                classes=self.classes,
                threshold=self.threshold,
            )
            (draft / CARD_FILE).write_text(card.model_dump_json(indent=2), encoding="utf-8")
            save_file(self.network.state_dict(), draft / TEACHER_FILE)

    @classmethod
    def load(cls, folder: Path | str, cache: Path | None = None) -> Model:
        """Open a saved model. No code in the folder is run."""
        folder = Path(folder)
        card = read_card(folder)
        try:
            detector = detector_named(card.detector).load(folder, card.settings, cache)
            network = detector.network(len(card.classes))
            network.load_state_dict(load_file(folder / TEACHER_FILE))
        except (ValidationError, SafetensorError, OSError, RuntimeError) as error:
            raise UserError(
                f"The model in {folder} is damaged: {str(error).splitlines()[0]}. Copy it again."
            ) from error
        return cls(detector, network.requires_grad_(False).eval(), card.classes, card.threshold)
