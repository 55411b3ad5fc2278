"""The detectors, by name."""

from ubt_core.detectors.fast.detector import FastDetector
from ubt_core.errors import UserError

DETECTORS = {FastDetector.name: FastDetector}


def detector_named(name: str) -> type[FastDetector]:
    if name not in DETECTORS:
        raise UserError(f"There is no detector {name!r}. Choose from: {', '.join(DETECTORS)}.")
    return DETECTORS[name]
