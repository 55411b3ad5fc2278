"""The orders in which images can be served."""

from enum import StrEnum


class Order(StrEnum):
    COMBINED = "combined"
    PER_BOX = "per-box"
    BALANCED = "balanced"
    SPARSE = "sparse"
    UNCERTAINTY = "uncertainty"
    RANDOM = "random"


DEFAULT_ORDER = Order.COMBINED
