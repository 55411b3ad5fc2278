"""The orders in which images can be served."""

from enum import StrEnum


class Order(StrEnum):
    COMBINED = "combined"
    UNCERTAINTY = "uncertainty"
    RANDOM = "random"


DEFAULT_ORDER = Order.RANDOM
"""Over whole jobs, `COMBINED` saves no more edits on average, and fewer on varied scenes."""
