"""The Python API: what the offline commands do."""

from ubt_core.api.models import export_onnx, fit, load, predict
from ubt_core.api.simulating import simulate
from ubt_core.distributed import is_leader, joined
from ubt_core.model import Model
from ubt_core.training.recipe import Recipe

__all__ = [
    "Model",
    "Recipe",
    "export_onnx",
    "fit",
    "is_leader",
    "joined",
    "load",
    "predict",
    "simulate",
]
