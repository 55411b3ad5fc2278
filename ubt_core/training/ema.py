"""How the teacher follows the student."""

import torch
from torch import nn


@torch.no_grad()
def ema_update(teacher: nn.Module, student: nn.Module, keep: float) -> None:
    """teacher ← keep·teacher + (1 − keep)·student, buffers included."""
    pairs = zip(teacher.state_dict().values(), student.state_dict().values(), strict=True)
    for ours, theirs in pairs:
        if ours.is_floating_point():
            ours.lerp_(theirs, 1 - keep)
        else:
            ours.copy_(theirs)
